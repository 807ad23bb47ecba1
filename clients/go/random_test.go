package tensorwire_test

import (
	"testing"

	tw "tensorwire"
)

func TestASeedGivesRandom123sFirstAnswer(t *testing.T) {
	s := open(t)
	const first = float32(0xba4efe) / (1 << 24)
	s.Seed(0)
	expectFloats(t, s.Uniform(0, 1, []int{1}), first)
	expect[uint64](t, s.RandomState(), 0, 1)
	s.Assign(s.RandomState(), tw.FromSlice(s.Scope, []uint64{0, 0}))
	expectFloats(t, s.Uniform(0, 1, []int{1}), first)
	expectFloats(t, s.Sort(s.Shuffle(vector(s.Scope, 3, 1, 2))), 1, 2, 3)
	expectError(t, readError(s.Integers(2, 2, []int{1})), tw.ErrInvalidArgument, "low < high")
}
