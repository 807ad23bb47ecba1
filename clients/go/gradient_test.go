package tensorwire_test

import (
	"testing"

	tw "tensorwire"
)

func TestGradientsOfTwoOrders(t *testing.T) {
	s := open(t)
	x := vector(s.Scope, 2, 3)
	outer, inner := s.Tape(x), s.Tape()
	inner.Watch(x)
	slope := inner.Gradient(s.Multiply(s.Square(x), x), x)[0]
	expectFloats(t, outer.Gradient(slope, x)[0], 12, 18)
	expectFloats(t, slope, 12, 27)
	expectError(t, readError(outer.Gradient(slope, x)[0]), tw.ErrFailedPrecondition)
}

func TestAnUnconnectedSourceSaysWhy(t *testing.T) {
	s := open(t)
	x, unwatched := vector(s.Scope, 2), vector(s.Scope, 5)
	tape := s.PersistentTape(x)
	y := s.Multiply(x, unwatched)
	for range 2 {
		gradients := tape.Gradient(y, x, unwatched)
		expectError(t, readError(s.Negative(gradients[1])), tw.ErrNoGradient, "source 1", "watch")
		expectFloats(t, gradients[0], 5)
	}
	expectNoErrors(t, s)
}

func TestVariables(t *testing.T) {
	s := open(t)
	v := must(s.Variable(ctx, s.Ones([]int{2})))
	before, copied := s.Identity(v), must(s.Variable(ctx, v))
	s.Assign(v, 3)
	tape := s.Tape()
	s.Assign(v, s.Subtract(v, tape.Gradient(s.Square(v), v)[0]))
	expectFloats(t, v, -3, -3)
	expectFloats(t, before, 1, 1)
	expectFloats(t, copied, 1, 1)

	s.Assign(v, vector(s.Scope, 1, 2, 3))
	expectError(t, readError(before), tw.ErrInvalidArgument, "gradient_test.go")
	s.Assign(before, 1)
	expectError(t, s.Sync(ctx), tw.ErrInvalidArgument, "needs a variable")
	expectFloats(t, v, -3, -3)
	expectNoErrors(t, s)
}
