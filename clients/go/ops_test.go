package tensorwire_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	tw "tensorwire"
)

func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func TestEachFormOfOp(t *testing.T) {
	s := open(t)
	x := tw.FromSlice(s.Scope, []float32{1, 2, 3, 6, 5, 4}, 2, 3)
	expectFloats(t, s.Sum(x), 21)
	expectFloats(t, s.Sum(x, tw.WithAxis(1)), 6, 15)
	expectFloats(t, s.Sum(x, tw.WithAxis(0, 1), tw.WithKeepdims(true)), 21)
	expectFloats(t, s.Sum(x, tw.WithAxis()), 1, 2, 3, 6, 5, 4)
	expect[int64](t, s.Argmax(x, tw.WithAxis(1)), 2, 0)
	expectFloats(t, s.Concat([]*tw.Tensor{vector(s.Scope, 1), vector(s.Scope, 2, 3)}), 1, 2, 3)
	expectFloats(t, s.Slice(x, []int{1}, []int{1}, []int{math.MaxInt}, []int{1}), 2, 3, 5, 4)
	expectFloats(t, s.Slice(x, []int{1}, []int{0}, []int{math.MinInt}, []int{-1}), 1, 6)
	expectFloats(t, s.Index(x, "?, ::-1", []*tw.Tensor{tw.FromSlice(s.Scope, []int64{1})}), 4, 5, 6)
	expectFloats(t, s.IndexPut(x, "0, 1:", nil, 9), 1, 9, 9, 6, 5, 4)
	expectFloats(t, s.Einsum([]*tw.Tensor{x, x}, "ij,ij->i"), 14, 77)
	expectFloats(t, s.LayerNorm(vector(s.Scope, 1, 3), nil, 10, tw.WithEpsilon(0)), 9, 11)
	expectFloats(t, s.EnsureShape(s.Full([]int{2}, 7, tw.WithDType(tw.Float32)), []int{tw.Unknown}), 7, 7)
	expect[int64](t, s.Arange(2, tw.WithStop(7), tw.WithStep(2)), 2, 4, 6)
	image := s.Reshape(x, []int{1, 2, -1, 1})
	expectFloats(t, s.MaxPool2d(image, []int{2}, tw.WithPadding([][]int{{0, 0}, {0, 1}})), 6, 4)
	values, indices := s.TopK(x, 1)
	expectFloats(t, values, 3, 6)
	expect[int64](t, indices, 2, 0)
	for range 2 {
		rows := must(s.Unstack(ctx, x))
		expectFloats(t, s.Add(rows[0], rows[1]), 7, 7, 7)
	}
	expectFloats(t, s.UniqueValues(vector(s.Scope, 2, 1, 2)), 1, 2)
	expectFloats(t, s.UniqueValues(vector(s.Scope, 3, 1, 2)), 1, 2, 3)
	if spec := must(s.MatrixTranspose(x).Spec(ctx)); spec.String() != "float32[3 2]" {
		t.Error(spec)
	}
	expectNoErrors(t, s)
}

func TestOpsArePipelinedAndPrepared(t *testing.T) {
	s, sent := recorded(t)
	x := vector(s.Scope, 0)
	for range 100 {
		x = s.Add(x, 1)
	}
	expectFloats(t, x, 100)
	sent()
	must(s.Add(s.Add(x, 5), 6).Spec(ctx))
	if trips := must(s.Stats(ctx)).RoundTrips; trips != 1 {
		t.Errorf("took %d round trips", trips)
	}
	if commands := sent(); len(commands) != 3 || commands[0][0] == "op" || len(commands[0]) != 4 {
		t.Errorf("sent %v", commands)
	}
}

func TestALoopThatNeverWaitsIsPreparedAfterItsFirstBatch(t *testing.T) {
	s, sent := recorded(t)
	x := vector(s.Scope, 0)
	for range 10_000 {
		previous := x
		x = s.Add(x, 1)
		previous.Free()
	}
	expectFloats(t, x, 10_000)
	checked := slices.DeleteFunc(sent(), func(command []any) bool { return command[0] != "op" })
	if len(checked) > 8192 {
		t.Errorf("%d ops were checked", len(checked))
	}
	expectLive(t, s, 1)
}

func TestMoreSignaturesThanSlots(t *testing.T) {
	s := open(t)
	x := vector(s.Scope, 1)
	expectFloats(t, s.Add(x, x), 2)
	expectFloats(t, s.Add(x, x), 2)
	for size := range 4100 {
		s.Zeros([]int{0, size}).Free()
	}
	expectFloats(t, s.Add(x, x), 2)
	expectNoErrors(t, s)
}

func TestAnErrorReachesTheReadWithItsLine(t *testing.T) {
	s := open(t)
	line := nextLine()
	bad := s.Add(vector(s.Scope, 1, 2), vector(s.Scope, 1, 2, 3))
	expectError(t, readError(s.Sum(s.Exp(bad))), tw.ErrInvalidArgument, "add", line)
	expectError(t, readError(s.Sin(bad)), tw.ErrInvalidArgument, "add", line)
	_, err := bad.Spec(ctx)
	expectError(t, err, tw.ErrInvalidArgument, "add")
	if errors.Is(err, tw.ErrDType) || errors.Is(err, tw.ErrNotFound) {
		t.Error("it matches other kinds")
	}
	expectNoErrors(t, s)

	for range 2 {
		line = nextLine()
		outside := s.Take(vector(s.Scope, 1), tw.FromSlice(s.Scope, []int64{5}))
		expectError(t, readError(outside), tw.ErrOutOfRange, line)
	}
	small := tw.FromSlice(s.Scope, []int8{1})
	expect[int8](t, s.Add(small, 1), 2)
	expectError(t, readError(s.Add(small, 300)), tw.ErrOverflow)
}

func TestSyncReturnsAnErrorThatNobodyRead(t *testing.T) {
	s := open(t)
	s.Sum(vector(s.Scope, 1), tw.WithAxis(4))
	expectFloats(t, vector(s.Scope, 1), 1)
	expectError(t, s.Sync(ctx), tw.ErrAxis)
	expectNoErrors(t, s)
}

func TestSyncNamesEveryError(t *testing.T) {
	s := open(t)
	for range 20 {
		s.Sum(vector(s.Scope, 1), tw.WithAxis(4))
	}
	s.Add(vector(s.Scope, 1, 2), vector(s.Scope, 1, 2, 3))
	s.Take(vector(s.Scope, 1), tw.FromSlice(s.Scope, []int64{77}))
	err := s.Sync(ctx)
	expectError(t, err, tw.ErrAxis, "sum")
	expectError(t, err, tw.ErrInvalidArgument, "add")
	expectError(t, err, tw.ErrOutOfRange, "index 77")
	expectNoErrors(t, s)
}

func TestMisuse(t *testing.T) {
	s := open(t)
	x := vector(s.Scope, 1, 2)
	expectError(t, readError(s.Add(x, []float32{1})), tw.ErrDType, "FromSlice")
	expectError(t, readError(s.Add(x, nil)), tw.ErrDType)
	expectError(t, readError(s.Add(x, (*tw.Tensor)(nil))), tw.ErrInvalidArgument, "nil")
	expectError(t, readError(nil), tw.ErrInvalidArgument, "nil")
	expectError(t, readError(s.Add(x, vector(open(t).Scope, 1))), tw.ErrInvalidArgument, "sessions")
	expectError(t, readError(s.Sum(x, tw.WithStrides(2))), tw.ErrInvalidArgument, "strides")
	expectError(t, readError(s.Arange(func() {})), tw.ErrInvalidArgument, "attr")
	expectError(t, readError(tw.FromSlice(s.Scope, []int32{1, 2, 3}, 2, 2)), tw.ErrInvalidArgument, "3 values")
	expectError(t, readError(tw.FromSlice(s.Scope, []int32{1}, -1, -1)), tw.ErrInvalidArgument)
	_, err := tw.Read[int32](ctx, x)
	expectError(t, err, tw.ErrDType, "Astype")
	_, err = tw.Item[float32](ctx, x)
	expectError(t, err, tw.ErrInvalidArgument, "one element")
	expectNoErrors(t, s)
}

func TestValuesAreCopiedAtTheCall(t *testing.T) {
	s := open(t)
	values, shape := []float32{1, 2}, []int{2, 1}
	x := s.Reshape(tw.FromSlice(s.Scope, values, shape...), shape)
	values[0], shape[0] = 9, 9
	expectFloats(t, x, 1, 2)
}

func TestLargeTensorsAreStreamed(t *testing.T) {
	s := open(t)
	values := bytes.Repeat([]uint8{1, 2, 3}, 6<<20)
	x := tw.FromSlice(s.Scope, values, 18, 1<<20)
	// The first read does not know the size, and the second does.
	for range 2 {
		if !bytes.Equal(must(tw.Read[uint8](ctx, s.Abs(x))), values) {
			t.Error("the values changed")
		}
	}
	expectNoErrors(t, s)
}

func TestScopesFree(t *testing.T) {
	session := open(t)
	s := session.NewScope()
	x := vector(s, 1, 2)
	kept := s.Keep(s.Square(s.Add(x, 1)))
	must(s.Unstack(ctx, x))
	s.Tape(x)
	s.Free()
	expectLive(t, session, 1)
	expectFloats(t, kept, 4, 9)
	expectError(t, readError(x), tw.ErrNotFound, "freed")
	expectError(t, readError(s.Add(x, 1)), tw.ErrNotFound, "freed")

	doubled := s.Add(kept, kept)
	kept.Free()
	kept.Free()
	expectFloats(t, doubled, 8, 18)
	s.Free()
	expectLive(t, session, 0)
	expectNoErrors(t, session)
}
