package tensorwire

import (
	"context"
	"maps"
	"slices"
	"strconv"
)

// NamedSpec is one of a model's inputs or outputs.
type NamedSpec struct {
	Name string
	Spec
}

// Model is an imported ONNX model. [Scope.Run] takes its inputs by name, and [Scope.Call] takes
// its Function with them in order.
type Model struct {
	Function *Function
	Inputs   []NamedSpec
	// The tensors of an output that is a sequence are named "name.0", "name.1" and so on.
	Outputs []NamedSpec
	// Variables has the weights, if the model was loaded as trainable.
	Variables map[string]*Tensor
}

// ONNXOptions says how to load a model.
type ONNXOptions struct {
	// Trainable keeps the weights as variables.
	Trainable bool
}

// openEndedIDs is set aside for the variables, whose number only the server knows.
const openEndedIDs = 1 << 20

// namedWireSpec has a number, a name or nil for each size.
type namedWireSpec struct {
	Name  string `msgpack:"name"`
	DType DType  `msgpack:"dtype"`
	Shape []any  `msgpack:"shape"`
}

func (w namedWireSpec) spec() NamedSpec {
	rank := len(w.Shape)
	spec := Spec{DType: w.DType, Shape: make([]int, rank), UnknownRank: w.Shape == nil}
	names := make([]string, rank)
	for axis, size := range w.Shape {
		spec.Shape[axis] = Unknown
		// A size may be of any numeric type, and the decoder knows them all.
		var number float64
		if name, isName := size.(string); isName {
			names[axis], spec.Names = name, names
		} else if data, err := encode(size); size != nil && err == nil && decode(data, &number) == nil {
			spec.Shape[axis] = int(number)
		}
	}
	return NamedSpec{w.Name, spec}
}

// LoadONNX imports a model from a URI or a path in the server's storage.
func (s *Scope) LoadONNX(ctx context.Context, uri string, options ONNXOptions) (*Model, error) {
	return s.loadONNX(ctx, uri, options)
}

// ParseONNX imports a model from the bytes of its file.
func (s *Scope) ParseONNX(ctx context.Context, data []byte, options ONNXOptions) (*Model, error) {
	file := s.FromBytes(Spec{DType: Uint8, Shape: []int{len(data)}}, data)
	defer file.Free()
	return s.loadONNX(ctx, file.id, options)
}

func (s *Scope) loadONNX(ctx context.Context, source any, options ONNXOptions) (*Model, error) {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	var found struct {
		Inputs    []namedWireSpec `msgpack:"inputs"`
		Outputs   []namedWireSpec `msgpack:"outputs"`
		Variables []namedWireSpec `msgpack:"variables"`
		Nesting   struct {
			Fields map[string]any `msgpack:"fields"`
		} `msgpack:"nesting"`
	}
	first := c.reserve(openEndedIDs)
	function := s.newHandles(first, 1)[0]
	how := map[string]any{"trainable": options.Trainable, "files": map[string]any{}}
	if err := c.query(ctx, &found, "load_onnx", first, source, how); err != nil {
		function.free()
		return nil, err
	}
	// They are made outside any trace, which then captures them.
	function.trace = nil
	model := &Model{Function: &Function{function, len(found.Outputs)}, Variables: map[string]*Tensor{}}
	for at, h := range s.newHandles(first+1, len(found.Variables)) {
		weight := found.Variables[at].spec()
		h.spec, h.isVariable, h.trace = weight.known(), true, nil
		model.Variables[weight.Name] = (*Tensor)(h)
	}
	for _, input := range found.Inputs {
		model.Inputs = append(model.Inputs, input.spec())
	}
	seen := map[string]int{}
	for _, output := range found.Outputs {
		named := output.spec()
		if _, isSequence := found.Nesting.Fields[output.Name].([]any); isSequence {
			named.Name += "." + strconv.Itoa(seen[output.Name])
			seen[output.Name]++
		}
		model.Outputs = append(model.Outputs, named)
	}
	return model, nil
}

// Run calls a model, and gives its outputs by name. It fails at once if the inputs' names are not
// the model's. Other errors come as those of any op do.
func (s *Scope) Run(model *Model, inputs map[string]*Tensor) (map[string]*Tensor, error) {
	names, args := make([]string, len(model.Inputs)), []Operand{}
	for at, input := range model.Inputs {
		names[at] = input.Name
		if arg, ok := inputs[input.Name]; ok {
			args = append(args, arg)
		}
	}
	if len(args) != len(names) || len(inputs) != len(names) {
		return nil, errorf(ErrInvalidArgument, "the model takes %q, got %q", names, slices.Sorted(maps.Keys(inputs)))
	}
	outputs := map[string]*Tensor{}
	for at, result := range s.Call(model.Function, args...) {
		outputs[model.Outputs[at].Name] = result
	}
	return outputs, nil
}

// ExportONNX gives a function as an ONNX model, with the values that its variables have now. The
// inputs name its arguments, and the outputs its results.
func (s *Scope) ExportONNX(ctx context.Context, f *Function, inputs, outputs []string) ([]byte, error) {
	files, err := s.exportONNX(ctx, f, inputs, outputs, "")
	if err != nil {
		return nil, err
	}
	defer files[0].Free()
	defer files[1].Free()
	_, data, err := files[0].Bytes(ctx)
	return data, err
}

// SaveONNX is like [Scope.ExportONNX], but writes to the server's storage. Weights past 2 GB go in
// a second file, beside the model.
func (s *Scope) SaveONNX(ctx context.Context, uri string, f *Function, inputs, outputs []string) error {
	if uri == "" {
		return errorf(ErrInvalidArgument, "needs a URI")
	}
	_, err := s.exportONNX(ctx, f, inputs, outputs, uri)
	return err
}

func (s *Scope) exportONNX(ctx context.Context, f *Function, inputs, outputs []string, uri string) ([]*Tensor, error) {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	if err := s.check(f.handle); err != nil {
		return nil, c.report(err)
	}
	if err := c.sync(ctx); err != nil {
		return nil, err
	}
	fields := map[string]int{}
	for at, name := range outputs {
		fields[name] = at
	}
	how := map[string]any{"inputs": list(inputs), "outputs": map[string]any{"fields": fields}, "uri": orNull(uri)}
	first := c.reserve(2)
	var specs []wireSpec
	if err := c.query(ctx, &specs, "export_onnx", first, f.handle.id, how); err != nil {
		c.post(&command{fields: []any{"free", first, first + 1}})
		return nil, err
	}
	made := s.newHandles(first, len(specs))
	for at, h := range made {
		h.spec, h.trace = specs[at].spec().known(), nil
	}
	return tensorsOf(made), nil
}
