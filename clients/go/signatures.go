package tensorwire

// prepared is the server's answer for one signature: an op, its attrs and its operands' specs.
type prepared struct {
	slot    int
	key     string
	outputs []*knownSpec
	// located says that the op can fail later, so the server wants to know the user's line.
	located bool
}

// signatures is bounded by the server's slots, which are used again in turn.
type signatures struct {
	byKey   map[string]*prepared
	holders []*prepared
	next    int
}

// claim takes the next slot, and forgets what was in it.
func (s *signatures) claim() *prepared {
	claimed := &prepared{slot: s.next}
	if previous := s.holders[s.next]; previous != nil && s.byKey[previous.key] == previous {
		delete(s.byKey, previous.key)
	}
	s.holders[s.next], s.next = claimed, (s.next+1)%len(s.holders)
	return claimed
}

// keep does nothing if the slot was claimed again while the answer was on its way.
func (s *signatures) keep(claimed *prepared) {
	if claimed.key != "" && s.holders[claimed.slot] == claimed {
		s.byKey[claimed.key] = claimed
	}
}
