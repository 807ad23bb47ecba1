package tensorwire

// Scope runs ops, and owns the tensors, tapes and functions that they make.
type Scope struct {
	channel *channel
	parent  *Scope
	// trace is the function that the scope's ops add to, if any.
	trace *trace
	// device is where its ops run, or empty for where their inputs are.
	device string
	owned  map[*handle]struct{}
}

// handle is the name of something on the server.
type handle struct {
	channel *channel
	id      int64
	// owner is nil once it is freed.
	owner *Scope
	// trace is set if it exists only within a function.
	trace *trace
	// spec is a tensor's, and nil until the server has said it.
	spec       *knownSpec
	isVariable bool
	// err is what it stands for if its command failed.
	err error
	// beforeFree runs when it is freed.
	beforeFree func()
}

// NewScope makes a scope for results that should be freed together, such as those of one step.
// It is not freed with s.
func (s *Scope) NewScope() *Scope {
	return &Scope{channel: s.channel, parent: s, trace: s.trace, device: s.device}
}

// Free frees all that the scope owns. The scope can then be used again.
func (s *Scope) Free() {
	s.channel.Lock()
	defer s.channel.Unlock()
	s.free()
}

// Keep hands a tensor that s owns to the scope that s was made from, and returns it.
func (s *Scope) Keep(t *Tensor) *Tensor {
	s.channel.Lock()
	defer s.channel.Unlock()
	if h := t.handle(); s.parent != nil && h != nil && h.channel == s.channel && h.owner == s {
		delete(s.owned, h)
		s.parent.own(h)
	}
	return t
}

func (s *Scope) free() {
	for h := range s.owned {
		h.free()
	}
}

func (s *Scope) own(h *handle) {
	if s.owned == nil {
		s.owned = map[*handle]struct{}{}
	}
	h.owner, s.owned[h] = s, struct{}{}
}

// newHandles makes handles whose ids count from first.
func (s *Scope) newHandles(first int64, count int) []*handle {
	handles := make([]*handle, count)
	for at := range handles {
		handles[at] = &handle{channel: s.channel, id: first + int64(at), trace: s.trace}
		s.own(handles[at])
	}
	return handles
}

// post queues a command, or fails it at once if problem is set or it cannot use an input.
func (s *Scope) post(cmd *command, problem error) {
	if s.trace != nil && s.trace.ended {
		problem = errorf(ErrFailedPrecondition, "this scope's function has been traced, so it takes no more ops")
	}
	for _, input := range cmd.inputs {
		if unusable := s.check(input); unusable != nil {
			// The lock of another session's handle is not held, so it must not be read again.
			problem, cmd.inputs = unusable, nil
			if input != nil && input.channel == s.channel {
				cmd.inputs = []*handle{input}
			}
			break
		}
	}
	if problem != nil {
		s.channel.fail(cmd, problem)
	}
	if s.trace != nil && !s.trace.ended {
		s.trace.commands = append(s.trace.commands, cmd)
	} else if problem == nil {
		s.channel.post(cmd)
	}
}

// check says why the scope's commands cannot use h.
func (s *Scope) check(h *handle) error {
	switch {
	case h == nil:
		return errNilTensor()
	case h.channel != s.channel:
		return errorf(ErrInvalidArgument, "tensors from different sessions cannot be mixed; read one and upload it")
	case h.err != nil:
		return h.err
	case !s.trace.isWithin(h.trace):
		return errorf(ErrInvalidArgument, "this was made while tracing a function, and has no value outside it; "+
			"use the function's own scope, and return it or assign it to a variable")
	case h.owner == nil:
		return errorf(ErrNotFound, "this has been freed; Keep lets a tensor outlive its scope")
	}
	return nil
}

func (h *handle) free() {
	if h.owner == nil {
		return
	}
	if h.beforeFree != nil {
		h.beforeFree()
	}
	delete(h.owner.owned, h)
	h.owner = nil
	if h.channel.alive.Err() == nil {
		h.channel.freed = append(h.channel.freed, h.id)
	}
}

func (h *handle) lockAndFree() {
	if h != nil {
		h.channel.Lock()
		defer h.channel.Unlock()
		h.free()
	}
}

// idsOf leaves 0 for a nil handle, whose command is never sent.
func idsOf(handles []*handle) []any {
	ids := make([]any, len(handles))
	for at, h := range handles {
		if ids[at] = 0; h != nil {
			ids[at] = h.id
		}
	}
	return ids
}
