package tensorwire

import "context"

// Tensor is an array on the server, or a variable, or the error of the op that should have made it.
type Tensor handle

func (t *Tensor) handle() *handle { return (*handle)(t) }

// Spec gives the dtype and shape. It waits only if the server has yet to check an op like the
// one that made the tensor, and never for values.
func (t *Tensor) Spec(ctx context.Context) (Spec, error) {
	if t == nil {
		return Spec{}, errNilTensor()
	}
	c := t.channel
	c.Lock()
	defer c.Unlock()
	if t.spec == nil && t.err == nil {
		if err := c.checkQueued(ctx, t.trace); err != nil {
			return Spec{}, err
		}
	}
	if t.err != nil {
		return Spec{}, c.report(t.err)
	}
	if t.spec == nil {
		return Spec{}, errorf(ErrFailedPrecondition, "this tensor is from a trace that was abandoned")
	}
	return t.spec.known().Spec, nil
}

// Free lets go of the tensor before its scope does. Ops that are already queued still get it.
func (t *Tensor) Free() { t.handle().lockAndFree() }

// String gives the spec if it is known, and never waits.
func (t *Tensor) String() string {
	t.channel.Lock()
	defer t.channel.Unlock()
	switch {
	case t.err != nil:
		return "Tensor(" + t.err.Error() + ")"
	case t.spec == nil:
		return "Tensor(not yet checked)"
	}
	return "Tensor(" + t.spec.key + ")"
}

func errNilTensor() error { return errorf(ErrInvalidArgument, "needs a tensor, got nil") }

func tensorsOf(handles []*handle) []*Tensor {
	tensors := make([]*Tensor, len(handles))
	for at, h := range handles {
		tensors[at] = (*Tensor)(h)
	}
	return tensors
}

func handlesOf(tensors []*Tensor) []*handle {
	handles := make([]*handle, len(tensors))
	for at, t := range tensors {
		handles[at] = t.handle()
	}
	return handles
}
