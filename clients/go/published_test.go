// test/clients/published-examples.ts publishes the functions that are called here.
package tensorwire_test

import (
	"math"
	"slices"
	"testing"

	tw "tensorwire"
)

func expectArray[T tw.Element](t *testing.T, output any, shape []int, want ...T) {
	t.Helper()
	got, err := tw.Values[T](output)
	if err != nil || !slices.Equal(got, want) || !slices.Equal(output.(tw.Array).Shape, shape) {
		t.Errorf("got %v in %v, %v; want %v of shape %v", got, output, err, want, shape)
	}
}

func TestPublishedOutputsAreNestedAndVersionsPinned(t *testing.T) {
	session := open(t)
	latest := must(session.CallPublished(ctx, "scaled", 0, [][]float64{{1.5, -4}}))
	outputs := latest.Outputs.(map[string]any)
	more := outputs["more"].([]any)
	expectArray[float32](t, outputs["y"], []int{1, 2}, 3, -8)
	expectArray[float32](t, more[0], []int{1, 2}, 3, -8)
	first := must(session.CallPublished(ctx, "scaled", 1, tw.NewArray([]float32{5, 6}, 2, 1)))
	expectArray[float32](t, first.Outputs.(map[string]any)["y"], []int{2, 1}, 5, 6)
	if latest.Version != 2 || first.Version != 1 || more[1] != "note" {
		t.Errorf("got %v and %v", latest, first)
	}
}

func TestPublishedValuesCrossWhole(t *testing.T) {
	session := open(t)
	same := func(dtype string, input any) any {
		return must(session.CallPublished(ctx, "same-"+dtype, 0, input)).Outputs
	}
	expectArray[int64](t, same("int64", []int64{math.MaxInt64, -3}), []int{2}, math.MaxInt64, -3)
	expectArray[uint8](t, same("uint8", []uint8{0, 255}), []int{2}, 0, 255)
	expectArray[uint8](t, same("uint8", [][]uint8{{1}, {2}}), []int{2, 1}, 1, 2)
	expectArray[uint8](t, same("uint8", tw.NewArray([]uint8{}, 0, 300)), []int{0, 300})
	expectArray[int64](t, same("int64", []int(nil)), []int{0})
	expectArray(t, same("bool", true), nil, true)
	expectArray[float32](t, same("bfloat16", 1.5), nil, 1.5)
	expectArray[complex64](t, same("complex64", []complex128{1 - 2i}), []int{1}, 1-2i)
}

func TestPublishedMistakesAreNamed(t *testing.T) {
	session := open(t)
	failure := func(name string, version int, inputs ...any) error {
		_, err := session.CallPublished(ctx, name, version, inputs...)
		return err
	}
	expectError(t, failure("missing", 0), tw.ErrNotFound, "missing")
	expectError(t, failure("scaled", 3, 1), tw.ErrNotFound)
	expectError(t, failure("scaled", 0), tw.ErrInvalidArgument, "needs the inputs (x)")
	expectError(t, failure("scaled", 0, tw.NewArray([]float64{1})), tw.ErrInvalidArgument, "float64")
	expectError(t, failure("scaled", 0, vector(session.Scope, 1)), tw.ErrInvalidArgument, "Tensor")
	_, err := tw.Values[float32](nil)
	expectError(t, err, tw.ErrInvalidArgument, "needs an Array")
}
