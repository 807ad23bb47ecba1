package tensorwire

// Seed makes the session's draws, such as [Scope.Normal], repeatable. Without it, they start from
// system entropy. A seed gives the same numbers in every SDK.
func (s *Scope) Seed(seed uint64) {
	s.channel.Lock()
	defer s.channel.Unlock()
	s.post(&command{site: here(), fields: []any{"seed", seed}}, nil)
}

// RandomState gives the variable that the session draws from: a uint64 key and counter. Read it to
// keep a place in the stream, and [Scope.Assign] it to return there.
func (s *Scope) RandomState() *Tensor {
	s.channel.Lock()
	defer s.channel.Unlock()
	cmd := &command{site: here(), outputs: s.newHandles(s.channel.reserve(1), 1)}
	made := cmd.outputs[0]
	made.spec, made.isVariable = Spec{DType: Uint64, Shape: []int{2}}.known(), true
	cmd.fields = []any{"random_state", made.id}
	s.post(cmd, nil)
	return (*Tensor)(made)
}
