package tensorwire

import "context"

// Variable makes a tensor that [Scope.Assign] can change. Ops read its value at the point where
// they run, in a traced function too, and tapes watch it by themselves if it is a float. It waits
// as [Tensor.Spec] does.
func (s *Scope) Variable(ctx context.Context, initial *Tensor) (*Tensor, error) {
	if s.trace != nil {
		return nil, errorf(ErrFailedPrecondition, "a variable cannot be made while tracing; make it outside the function")
	}
	spec, err := initial.Spec(ctx)
	if err != nil {
		return nil, err
	}
	// The initial value may itself be a variable.
	value := s.Identity(initial).handle()
	c := s.channel
	c.Lock()
	defer c.Unlock()
	defer value.free()
	cmd := &command{site: here(), inputs: []*handle{value}, outputs: s.newHandles(c.reserve(1), 1)}
	made := cmd.outputs[0]
	made.spec, made.isVariable, cmd.fields = spec.known(), true, []any{"variable", made.id, value.id}
	if s.post(cmd, nil); cmd.err != nil {
		made.free()
		return nil, c.report(cmd.err)
	}
	return (*Tensor)(made), nil
}

// Assign sets a variable, which keeps its dtype and shape. A scalar fills it. If this fails, the
// variable keeps its value and the session's next read returns the error.
func (s *Scope) Assign(variable *Tensor, value Operand) {
	cmd := &command{site: here(), inputs: []*handle{variable.handle()}}
	var problem error
	if variable != nil && variable.isVariable {
		attrs := []Attr{{"dtype", variable.spec.DType}, {"shape", list(variable.spec.Shape)}}
		conformed := s.run("conform", 1, []Operand{value}, attrs)[0]
		defer conformed.Free()
		cmd.inputs = append(cmd.inputs, conformed.handle())
		cmd.fields = []any{"assign", variable.id, conformed.id}
	} else {
		problem = errorf(ErrInvalidArgument, "assign: needs a variable; make one with Variable")
	}
	s.channel.Lock()
	defer s.channel.Unlock()
	s.post(cmd, problem)
}
