package tensorwire

import (
	"context"
	"slices"
)

// Function is a graph of ops on the server, which [Scope.Call] runs as one command.
type Function struct {
	handle  *handle
	results int
}

// trace holds a function's commands until it ends. They then join the queue in one piece, so no
// other goroutine's ops can fall into the function.
type trace struct {
	outer    *trace
	commands []*command
	ended    bool
}

// Function traces body once, with an argument for each spec. The ops of the scope that body is
// given go into the function. Other tensors that they use are frozen, while variables are read
// and assigned on each call. An error in any of the ops, or from body, is returned here.
func (s *Scope) Function(
	ctx context.Context, specs []Spec, body func(s *Scope, args []*Tensor) ([]*Tensor, error),
) (*Function, error) {
	c := s.channel
	inner, args := s.beginTrace(specs)
	// This also runs if body panics.
	defer inner.closeTrace()
	// If the trace could not begin, its assignments would run at once.
	c.Lock()
	err := c.checkQueued(ctx, inner.trace)
	c.Unlock()
	if err != nil {
		return nil, err
	}
	results, err := body(inner, args)
	if err != nil {
		return nil, err
	}
	// A result may be a variable, whose value at this point is meant.
	values := make([]*handle, len(results))
	for at, result := range results {
		values[at] = inner.Identity(result).handle()
	}

	c.Lock()
	defer c.Unlock()
	made := s.newHandles(c.reserve(1), 1)
	inner.post(&command{site: here(), fields: []any{"end_trace", made[0].id, idsOf(values)}, inputs: values, outputs: made}, nil)
	if err = s.submit(ctx, inner.trace); err != nil {
		made[0].free()
		return nil, err
	}
	return &Function{made[0], len(results)}, nil
}

// Free lets go of the function before its scope does.
func (f *Function) Free() { f.handle.lockAndFree() }

// Call runs a function. A number takes the dtype of its parameter.
func (s *Scope) Call(f *Function, args ...Operand) []*Tensor {
	return s.run("call", f.results, args, []Attr{{"function", f.handle.id}}, f.handle)
}

// Cond calls ifTrue if the bool scalar predicate holds, or else ifFalse.
func (s *Scope) Cond(predicate Operand, ifTrue, ifFalse *Function, args ...*Tensor) []*Tensor {
	attrs := []Attr{{"if_true", ifTrue.handle.id}, {"if_false", ifFalse.handle.id}}
	return s.run("cond", ifTrue.results, withTensors([]Operand{predicate}, args), attrs, ifTrue.handle, ifFalse.handle)
}

// WhileLoop replaces args with the results of body for as long as condition holds, and gives them.
func (s *Scope) WhileLoop(condition, body *Function, args ...*Tensor) []*Tensor {
	attrs := []Attr{{"condition", condition.handle.id}, {"body", body.handle.id}}
	return s.run("while_loop", len(args), withTensors(nil, args), attrs, condition.handle, body.handle)
}

func (s *Scope) beginTrace(specs []Spec) (*Scope, []*Tensor) {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	c.openTraces++
	inner := &Scope{channel: c, trace: &trace{outer: s.trace}, device: s.device}
	first, written := c.reserve(len(specs)), make([]any, len(specs))
	parameters := inner.newHandles(first, len(specs))
	for at, spec := range specs {
		parameters[at].spec, written[at] = spec.known(), spec.wire()
	}
	inner.post(&command{site: here(), fields: []any{"trace", first, written}, outputs: parameters}, nil)
	return inner, tensorsOf(parameters)
}

// submit hands a whole trace to the server, or to the trace around it, and gives its first error.
func (s *Scope) submit(ctx context.Context, t *trace) error {
	t.ended = true
	if s.trace == nil {
		return s.channel.replay(ctx, t.commands)
	}
	s.trace.commands = append(s.trace.commands, t.commands...)
	return s.channel.checkQueued(ctx, s.trace)
}

// closeTrace frees all that the trace made, but for the function itself.
func (s *Scope) closeTrace() {
	s.channel.Lock()
	defer s.channel.Unlock()
	s.trace.ended = true
	s.channel.firstError(s.trace.commands)
	for _, cmd := range s.trace.commands {
		for _, output := range cmd.outputs {
			if output.trace == s.trace {
				output.free()
			}
		}
	}
	s.free()
	s.trace.commands = nil
	s.channel.openTraces--
}

// checkQueued waits until the server has checked the ops so far, those of an open trace included.
// The server follows such a trace as far as it has come, and then drops it.
func (c *channel) checkQueued(ctx context.Context, t *trace) error {
	var rehearsal []*command
	for ; t != nil; t = t.outer {
		if !t.ended {
			// Nobody waits for this outcome: it fails only if the trace could not begin.
			abandon := &command{fields: []any{"abandon_trace"}, answered: make(chan struct{})}
			rehearsal = slices.Concat(t.commands, rehearsal, []*command{abandon})
		}
	}
	return c.replay(ctx, rehearsal)
}

// replay sends commands that the server may have seen before, and gives their first error.
func (c *channel) replay(ctx context.Context, commands []*command) error {
	if err := c.firstError(commands); err != nil {
		return err
	}
	forget := []any{"free"}
	for _, cmd := range commands {
		forget = append(forget, idsOf(cmd.outputs)...)
	}
	c.post(slices.Concat([]*command{{fields: forget}}, commands)...)
	if err := c.drain(ctx); err != nil {
		return err
	}
	return c.firstError(commands)
}

// firstError reports all the errors of a trace, since the first one answers for the rest.
func (c *channel) firstError(commands []*command) (first error) {
	for _, cmd := range slices.Backward(commands) {
		if cmd.err != nil {
			first = c.report(cmd.err)
		}
	}
	return first
}

// isWithin reports whether t is other or lies inside it. Nil is what lies outside all traces.
func (t *trace) isWithin(other *trace) bool {
	for t != other && t != nil {
		t = t.outer
	}
	return t == other
}
