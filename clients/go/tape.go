package tensorwire

import "slices"

// Tape records the session's ops on watched tensors and float variables, to give their gradients.
type Tape struct {
	handle    *handle
	scope     *Scope
	recording bool
}

// Tape starts to record, and watches the given tensors. It gives gradients once.
func (s *Scope) Tape(watched ...*Tensor) *Tape { return s.newTape(false, watched) }

// PersistentTape is like [Scope.Tape], but gives gradients as often as it is asked.
func (s *Scope) PersistentTape(watched ...*Tensor) *Tape { return s.newTape(true, watched) }

func (s *Scope) newTape(persistent bool, watched []*Tensor) *Tape {
	s.channel.Lock()
	defer s.channel.Unlock()
	made := s.newHandles(s.channel.reserve(1), 1)
	tape := &Tape{handle: made[0], scope: s, recording: true}
	tape.handle.beforeFree = tape.stop
	options := map[string]any{"persistent": persistent}
	s.post(&command{site: here(), fields: []any{"tape", tape.handle.id, options}, outputs: made}, nil)
	tape.post("enter", nil)
	tape.post("watch", watched)
	return tape
}

// Watch records the later ops on these tensors too.
func (t *Tape) Watch(tensors ...*Tensor) {
	t.scope.channel.Lock()
	defer t.scope.channel.Unlock()
	t.post("watch", tensors)
}

// Gradient stops the recording, and gives the gradient of the sum of target at each source. That
// of a source on which target does not depend stands for an [ErrNoGradient], which says why.
func (t *Tape) Gradient(target *Tensor, sources ...*Tensor) []*Tensor {
	s, c := t.scope, t.scope.channel
	c.Lock()
	defer c.Unlock()
	t.stop()
	first, from := c.reserve(len(sources)), handlesOf(sources)
	cmd := &command{
		site:    here(),
		fields:  []any{"gradient", first, t.handle.id, idsOf([]*handle{target.handle()}), idsOf(from)},
		inputs:  slices.Concat([]*handle{t.handle, target.handle()}, from),
		outputs: s.newHandles(first, len(sources)),
	}
	shareSpecs := func() {
		for at, gradient := range cmd.outputs {
			gradient.spec = from[at].spec
		}
	}
	cmd.onValue = func(value []byte) error {
		shareSpecs()
		var outcomes []any
		err := decode(value, &outcomes)
		for at, outcome := range outcomes[:min(len(outcomes), len(from))] {
			if why, missing := outcome.(string); missing {
				cmd.outputs[at].err = cmd.site.blame(errorf(ErrNoGradient, "source %d has no gradient: %s", at, why))
			}
		}
		return err
	}
	if s.post(cmd, nil); cmd.err == nil {
		shareSpecs()
	}
	return tensorsOf(cmd.outputs)
}

// Free stops the recording and lets go of the tape before its scope does.
func (t *Tape) Free() { t.handle.lockAndFree() }

func (t *Tape) stop() {
	// The end of a trace stops the tapes in it.
	if trace := t.scope.trace; t.recording && (trace == nil || !trace.ended) {
		t.post("exit", nil)
	}
	t.recording = false
}

func (t *Tape) post(name string, tensors []*Tensor) { t.scope.tell(name, t.handle, tensors) }

// tell queues a command for a tape or a forward accumulator.
func (s *Scope) tell(name string, recorder *handle, tensors []*Tensor) {
	inputs := append([]*handle{recorder}, handlesOf(tensors)...)
	s.post(&command{site: here(), fields: append([]any{name}, idsOf(inputs)...), inputs: inputs}, nil)
}
