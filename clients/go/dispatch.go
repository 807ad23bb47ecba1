package tensorwire

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// Operand is a *[Tensor], or a Go bool or number, which takes the dtype of the tensors beside it.
type Operand = any

// Size is an int, an []int, an integer *[Tensor] such as [Scope.Shape] gives, or an []any of both kinds.
type Size = any

// Attr is an option of an op, such as [WithAxis]. Each op's comment lists those that it takes.
type Attr struct {
	Name  string
	Value any
}

// idsOfList is how many ids are set aside for outputs whose number only the server knows.
const idsOfList = 1 << 20

// opCall is a queued op. The client has no shape rules: it asks once for each signature.
type opCall struct {
	name   string
	attrs  msgpack.RawMessage
	device string
	// For each operand: its value on the wire, and its handle or else its kind of scalar.
	operands []operand
	first    int64
	// newOutputs is set until the number of outputs is known.
	newOutputs func(count int) []*handle
	key        string
	// unprepared is set if it calls a function that is made anew whenever its trace is sent.
	unprepared bool
}

type operand struct {
	value  any
	tensor *handle
	kind   string
}

// Op runs any op of the server by its name, with variadic inputs flattened into operands. Like
// every op whose number of results can vary, it waits the first time that it meets a signature.
func (s *Scope) Op(ctx context.Context, name string, operands []Operand, attrs ...Attr) ([]*Tensor, error) {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	cmd, problem := newOp(name, operands, attrs)
	cmd.op.first = c.reserve(idsOfList)
	cmd.op.newOutputs = func(count int) []*handle { return s.newHandles(cmd.op.first, count) }
	s.postOp(cmd, problem)
	if cmd.op.newOutputs == nil {
		c.nextID = cmd.op.first + int64(len(cmd.outputs))
	} else if cmd.err == nil {
		if err := c.checkQueued(ctx, s.trace); err != nil {
			return nil, err
		}
	}
	if cmd.err != nil {
		c.freed = append(c.freed, cmd.op.first)
		return nil, c.report(cmd.err)
	}
	return tensorsOf(cmd.outputs), nil
}

// run queues an op that has count outputs. Its attrs may name functions.
func (s *Scope) run(name string, count int, operands []Operand, attrs []Attr, functions ...*handle) []*Tensor {
	s.channel.Lock()
	defer s.channel.Unlock()
	cmd, problem := newOp(name, operands, attrs)
	cmd.inputs = append(cmd.inputs, functions...)
	cmd.op.unprepared = slices.ContainsFunc(functions, func(f *handle) bool { return f.trace != nil })
	cmd.op.first = s.channel.reserve(count)
	cmd.outputs = s.newHandles(cmd.op.first, count)
	s.postOp(cmd, problem)
	return tensorsOf(cmd.outputs)
}

func (s *Scope) postOp(cmd *command, problem error) {
	cmd.op.device = s.device
	s.post(cmd, problem)
	if cmd.err == nil {
		cmd.op.lookUp(cmd, &s.channel.signatures)
	}
}

func newOp(name string, operands []Operand, attrs []Attr) (cmd *command, problem error) {
	op := &opCall{name: name, operands: make([]operand, len(operands))}
	cmd = &command{site: here(), op: op}
	for at, given := range operands {
		if t, ok := given.(*Tensor); ok {
			op.operands[at] = operand{value: cmd.uses(t), tensor: t.handle()}
		} else if op.operands[at] = scalarOperand(given); op.operands[at].kind == "" {
			return cmd, errorf(ErrDType, "%s: needs a *Tensor, a number or a bool, got %T; "+
				"FromSlice makes a tensor", name, given)
		}
	}
	if len(attrs) > 0 {
		fields := make(map[string]any, len(attrs))
		for _, attr := range attrs {
			fields[attr.Name] = cmd.withMarks(attr.Value)
		}
		if op.attrs, problem = encode(fields); problem != nil {
			return cmd, errorf(ErrInvalidArgument, "%s: cannot send an attr: %v", name, problem)
		}
	}
	return cmd, nil
}

// withMarks names each tensor in an attr's value by its id, and counts it among the inputs.
func (cmd *command) withMarks(value any) any {
	switch value := value.(type) {
	case *Tensor:
		return fmt.Sprint("$", cmd.uses(value))
	case []int:
		return list(value)
	case []any:
		marked := list(value)
		for at, item := range value {
			marked[at] = cmd.withMarks(item)
		}
		return marked
	}
	return value
}

// uses adds an input, and gives its id.
func (cmd *command) uses(t *Tensor) any {
	cmd.inputs = append(cmd.inputs, t.handle())
	return idsOf(cmd.inputs[len(cmd.inputs)-1:])[0]
}

func scalarOperand(given any) operand {
	switch value := reflect.ValueOf(given); {
	case value.Kind() == reflect.Bool:
		return operand{kind: "bool", value: value.Bool()}
	case value.CanInt():
		return operand{kind: "int", value: value.Int()}
	case value.CanUint():
		return operand{kind: "int", value: value.Uint()}
	case value.CanFloat():
		return operand{kind: "float", value: value.Float()}
	case value.CanComplex():
		return operand{kind: "complex", value: []float64{real(value.Complex()), imag(value.Complex())}}
	}
	return operand{}
}

// signature is empty while the spec of an operand is not known.
func (op *opCall) signature() string {
	if op.key != "" || op.unprepared {
		return op.key
	}
	parts := append(make([]string, 0, 8), op.name, string(op.attrs), op.device)
	for _, x := range op.operands {
		switch {
		case x.tensor == nil:
			parts = append(parts, x.kind)
		case x.tensor.spec == nil:
			return ""
		default:
			parts = append(parts, x.tensor.spec.key)
		}
	}
	op.key = strings.Join(parts, "\x00")
	return op.key
}

// lookUp gives the outputs their specs, if the server has seen the signature.
func (op *opCall) lookUp(cmd *command, known *signatures) *prepared {
	found := known.byKey[op.signature()]
	if found != nil {
		op.describe(cmd, found.outputs)
	}
	return found
}

func (op *opCall) describe(cmd *command, specs []*knownSpec) {
	if op.newOutputs != nil {
		cmd.outputs, op.newOutputs = op.newOutputs(len(specs)), nil
	}
	for at := range min(len(specs), len(cmd.outputs)) {
		cmd.outputs[at].spec = specs[at]
	}
}

// write gives the command's fields. It is left until the batch leaves, when the reply to the one
// before is in: a loop then runs on prepared ops even if it never waits.
func (op *opCall) write(cmd *command, known *signatures) (fields []any, located bool) {
	values := make([]any, len(op.operands))
	for at, x := range op.operands {
		values[at] = x.value
	}
	if found := op.lookUp(cmd, known); found != nil {
		return slices.Concat([]any{found.slot, op.first}, values), found.located
	}
	for at, x := range op.operands {
		if x.tensor == nil {
			values[at] = map[string]any{x.kind: x.value}
		}
	}
	claimed := known.claim()
	options := map[string]any{"outputs": len(cmd.outputs), "prepare": claimed.slot, "device": orNull(op.device)}
	if op.newOutputs != nil {
		options["outputs"] = nil
	}
	if op.attrs != nil {
		options["attrs"] = op.attrs
	}
	cmd.onValue = func(value []byte) error {
		var answer struct {
			Outputs  []wireSpec `msgpack:"outputs"`
			Located  bool       `msgpack:"located"`
			Reusable bool       `msgpack:"reusable"`
		}
		if err := decode(value, &answer); err != nil {
			return err
		}
		for _, output := range answer.Outputs {
			claimed.outputs = append(claimed.outputs, output.spec().known())
		}
		op.describe(cmd, claimed.outputs)
		if claimed.key, claimed.located = op.signature(), answer.Located; answer.Reusable {
			known.keep(claimed)
		}
		return nil
	}
	return []any{"op", op.first, op.name, values, options}, true
}

// withTensors adds a variadic input to the operands before it.
func withTensors(operands []Operand, tensors []*Tensor) []Operand {
	for _, t := range tensors {
		operands = append(operands, t)
	}
	return operands
}

// orDefault stands in for an input that was given as nil.
func orDefault(given, absent Operand) Operand {
	if t, ok := given.(*Tensor); given == nil || (ok && t == nil) {
		return absent
	}
	return given
}

// loneOrList sends one item bare, which suits both the ops that take one and those that take several.
func loneOrList(items []int) any {
	if len(items) == 1 {
		return items[0]
	}
	return list(items)
}
