package tensorwire_test

import (
	"errors"
	"slices"
	"testing"

	tw "tensorwire"
)

func TestDevices(t *testing.T) {
	const first, second = "/task:0/device:CPU:0", "/task:0/device:CPU:1"
	s := must(tw.Connect(ctx, tw.Config{URL: serverURL(t), Copies: "refuse"}))
	defer s.Close()
	if names := must(s.Devices(ctx)); !slices.Equal(names[:2], []string{first, second}) {
		t.Errorf("the devices are %v", names)
	}
	there := s.OnDevice("CPU:1")
	x, y := tw.FromSlice(s.Scope, []float32{1, 2}), tw.FromSlice(there, []float32{3, 4})
	large := tw.FromSlice(there.NewScope(), make([]float32, 2<<20))
	// Twice, since the second round runs on prepared ops.
	for range 2 {
		sum := s.Add(s.ToDevice(x, "CPU:1"), y)
		for tensor, expected := range map[*tw.Tensor]string{s.Identity(x): first, there.Identity(x): second, sum: second, large: second} {
			if got := must(tensor.Device(ctx)); got != expected {
				t.Errorf("%v is on %s, not %s", tensor, got, expected)
			}
		}
		if got := must(tw.Read[float32](ctx, sum)); !slices.Equal(got, []float32{4, 6}) {
			t.Errorf("the sum is %v", got)
		}
	}
	if _, err := tw.Read[float32](ctx, s.Add(x, y)); !errors.Is(err, tw.ErrInvalidArgument) {
		t.Errorf("a copy was not refused: %v", err)
	}
	if _, err := s.ToDevice(x, "TPU:0").Device(ctx); !errors.Is(err, tw.ErrNotFound) {
		t.Errorf("a missing device gave %v", err)
	}
}

func TestParallelDevice(t *testing.T) {
	s := must(tw.Connect(ctx, tw.Config{URL: serverURL(t)}))
	defer s.Close()
	both := s.OnDevice("parallel(CPU:0, CPU:1)")
	x := tw.FromSlice(both, []float32{1, 2})
	total := must(both.Op(ctx, "all_reduce", []tw.Operand{x}, tw.WithSize(2)))
	if got := must(tw.Read[float32](ctx, total[0])); !slices.Equal(got, []float32{2, 4}) {
		t.Errorf("the sum is %v", got)
	}
}
