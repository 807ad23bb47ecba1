package tensorwire_test

import (
	"errors"
	"sync"
	"testing"

	tw "tensorwire"
)

type tensors = []*tw.Tensor

var (
	scalar    = tw.Spec{DType: tw.Float32}
	anyVector = tw.Spec{DType: tw.Float32, Shape: []int{tw.Unknown}}
)

func unary(s *tw.Scope, spec tw.Spec, body func(s *tw.Scope, x *tw.Tensor) *tw.Tensor) (*tw.Function, error) {
	return s.Function(ctx, []tw.Spec{spec}, func(s *tw.Scope, args tensors) (tensors, error) {
		return tensors{body(s, args[0])}, nil
	})
}

func TestAFunctionCapturesTensorsAndUpdatesVariables(t *testing.T) {
	session := open(t)
	s := session.NewScope()
	total := must(s.Variable(ctx, s.Zeros(nil)))
	f := must(unary(s, anyVector, func(traced *tw.Scope, x *tw.Tensor) *tw.Tensor {
		ten := s.Add(vector(s, 4), 6)
		defer ten.Free()
		expectFloats(t, ten, 10)
		traced.Assign(total, traced.Add(total, traced.Sum(traced.Multiply(x, ten))))
		traced.Assign(total, traced.Add(total, traced.Sum(vector(traced, 0.5))))
		return total
	}))
	expectFloats(t, total, 0)
	first := s.Call(f, vector(s, 1, 2))[0]
	expectFloats(t, s.Call(f, vector(s, 1, 2, 3))[0], 91)
	expectFloats(t, first, 30.5)
	expectError(t, readError(s.Call(f, tw.FromSlice(s, []int32{1}))[0]), tw.ErrInvalidArgument)
	f.Free()
	expectError(t, readError(s.Call(f, vector(s, 1, 2))[0]), tw.ErrNotFound, "freed")
	s.Free()
	expectLive(t, session, 0)
	expectNoErrors(t, session)
}

func TestSpecsAndListsWhileTracing(t *testing.T) {
	s := open(t)
	calls := must(s.Variable(ctx, s.Zeros(nil)))
	f := must(unary(s.Scope, tw.Spec{DType: tw.Float32, Shape: []int{tw.Unknown, 2}}, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
		s.Assign(calls, s.Add(calls, 1))
		tape := s.Tape(x)
		columns := must(s.Unstack(ctx, x, tw.WithAxis(1)))
		product := s.Multiply(columns[0], columns[1])
		if spec := must(product.Spec(ctx)); spec.String() != anyVector.String() {
			t.Error(spec)
		}
		return tape.Gradient(product, x)[0]
	}))
	expectFloats(t, s.Call(f, tw.FromSlice(s.Scope, []float32{1, 2, 3, 4}, 2, 2))[0], 2, 1, 4, 3)
	expectFloats(t, calls, 1)
	expectNoErrors(t, s)
}

func TestControlFlowAndItsGradient(t *testing.T) {
	s := open(t)
	// It doubles a positive number until it reaches 10, and negates any other.
	f := must(unary(s.Scope, scalar, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
		grow := must(unary(s, scalar, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
			small := must(unary(s, scalar, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor { return s.Less(x, 10) }))
			double := must(unary(s, scalar, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor { return s.Add(x, x) }))
			return s.WhileLoop(small, double, x)[0]
		}))
		negate := must(unary(s, scalar, func(s *tw.Scope, _ *tw.Tensor) *tw.Tensor { return s.Negative(x) }))
		result := s.Cond(s.Greater(x, 0), grow, negate, x)[0]
		must(result.Spec(ctx))
		return result
	}))
	expectFloats(t, s.Call(f, 3)[0], 12)
	expectFloats(t, s.Call(f, -2.5)[0], 2.5)

	square := must(unary(s.Scope, tw.Spec{DType: tw.Float32, UnknownRank: true}, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
		return s.Square(x)
	}))
	x := vector(s.Scope, 3, 4)
	tape := s.Tape(x)
	expectFloats(t, tape.Gradient(s.Call(square, x)[0], x)[0], 6, 8)
	expectNoErrors(t, s)
}

func TestAFailedTraceLeavesTheSessionAsItWas(t *testing.T) {
	s := open(t)
	v := must(s.Variable(ctx, s.Zeros(nil)))
	var leaked *tw.Tensor
	_, err := unary(s.Scope, scalar, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
		leaked = s.Exp(x)
		expectError(t, readError(leaked), tw.ErrInvalidArgument, "tracing")
		_, err := s.Variable(ctx, x)
		expectError(t, err, tw.ErrFailedPrecondition, "tracing")
		s.Assign(v, s.Matmul(x, x))
		return x
	})
	expectError(t, err, tw.ErrInvalidArgument, "matmul", "function_test.go")
	expectError(t, readError(s.Exp(leaked)), tw.ErrInvalidArgument, "tracing")

	_, err = unary(s.Scope, tw.Spec{DType: "float"}, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
		s.Assign(v, 1)
		return v
	})
	expectError(t, err, tw.ErrInvalidArgument, "dtype")

	own := errors.New("the body's own error")
	_, err = s.Function(ctx, nil, func(s *tw.Scope, _ tensors) (tensors, error) {
		s.Tape()
		s.Assign(v, "one")
		return nil, own
	})
	expectError(t, err, own)

	func() {
		defer func() { _ = recover() }()
		unary(s.Scope, scalar, func(*tw.Scope, *tw.Tensor) *tw.Tensor { panic(own) })
	}()
	expectFloats(t, v, 0)
	expectNoErrors(t, s)
	s.Free()
	expectLive(t, s, 0)
}

func TestGoroutinesShareASession(t *testing.T) {
	session := open(t)
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Add(1)
		go func() {
			defer workers.Done()
			s := session.NewScope()
			for round := range 10 {
				n := float32(10*worker + round)
				scale := must(unary(s, anyVector, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
					scaled := s.Multiply(x, n)
					must(scaled.Spec(ctx))
					return scaled
				}))
				x := vector(s, 1, 2)
				tape := s.Tape(x)
				expectFloats(t, tape.Gradient(s.Multiply(s.Call(scale, x)[0], x), x)[0], 2*n, 4*n)
				s.Free()
			}
		}()
	}
	workers.Wait()
	expectLive(t, session, 0)
	expectNoErrors(t, session)
}

func TestNamedAndTracedSizes(t *testing.T) {
	s := open(t)
	row := tw.Spec{DType: tw.Float32, Shape: []int{tw.Unknown}, Names: []string{"length"}}
	f := must(s.Function(ctx, []tw.Spec{row, row}, func(s *tw.Scope, args tensors) (tensors, error) {
		length := s.Take(s.Shape(args[0]), 0)
		return tensors{s.Tile(args[1], []any{length}), s.Eye(length, tw.WithK(s.Subtract(length, 1))), s.Ones(s.Shape(args[0]))}, nil
	}))
	expectFloats(t, s.Call(f, vector(s.Scope, 0), vector(s.Scope, 7))[0], 7)
	results := s.Call(f, vector(s.Scope, 0, 0), vector(s.Scope, 1, 2))
	expectFloats(t, results[0], 1, 2, 1, 2)
	expectFloats(t, results[1], 0, 1, 0, 0)
	expectFloats(t, results[2], 1, 1)
	for _, scalar := range []tw.Size{nil, []int(nil), []int{}} {
		expectFloats(t, s.Ones(scalar), 1)
	}
	mismatched := s.Call(f, vector(s.Scope, 0), vector(s.Scope, 1, 2))[0]
	expectError(t, readError(mismatched), tw.ErrInvalidArgument, `"length" is 1`, "but 2")

	foreign := open(t).Shape(1)
	expectError(t, readError(s.Zeros(foreign)), tw.ErrInvalidArgument, "different sessions")
}

func TestALoopValueMayGrow(t *testing.T) {
	s := open(t)
	isShort := must(unary(s.Scope, anyVector, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
		return s.Less(s.Take(s.Shape(x), 0), 4)
	}))
	double := must(unary(s.Scope, anyVector, func(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
		return s.Concat(tensors{x, s.Multiply(x, 2)})
	}))
	expectFloats(t, s.WhileLoop(isShort, double, vector(s.Scope, 1))[0], 1, 2, 2, 4)
}
