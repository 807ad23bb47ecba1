package tensorwire_test

import (
	"math"
	"testing"

	tw "tensorwire"
)

func expectNear[T float32 | float64](t *testing.T, tensor *tw.Tensor, want ...T) {
	t.Helper()
	got := must(tw.Read[T](ctx, tensor))
	for at := range want {
		if len(got) != len(want) || !(math.Abs(float64(got[at]-want[at])) < 1e-6) {
			t.Fatalf("got %v; want %v", got, want)
		}
	}
}

func TestSchedulesFollowTheirFormulas(t *testing.T) {
	s := open(t)
	w := map[string]*tw.Tensor{"w": must(s.Variable(ctx, vector(s.Scope, 0)))}
	for _, row := range []struct {
		schedule tw.Schedule
		rates    []float64
	}{
		{tw.LinearSchedule(1, 0.5, 2), []float64{1, 0.75, 0.5, 0.5}},
		{tw.PolynomialSchedule(1, 0, 2, 2), []float64{1, 0.25, 0}},
		{tw.ExponentialDecay(1, 0.25, 2), []float64{1, 0.5, 0.25}},
		{tw.StepDecay(1, 0.25, 2), []float64{1, 1, 0.25}},
		{tw.JoinSchedules([]tw.Schedule{tw.ConstantRate(1), tw.ConstantRate(3)}, 2), []float64{1, 1, 3}},
		{tw.WarmupCosine(2, 1, 2, 5), []float64{0, 1, 2, 1.75, 1.25, 1, 1}},
	} {
		o := must(s.Optimizer(ctx, w, tw.OptimizerConfig{Rule: "sgd", LR: row.schedule}))
		for _, rate := range row.rates {
			expectNear(t, o.LR, rate)
			s.Step(o, []*tw.Tensor{nil})
		}
		s.Assign(o.LR, 1)
		expectError(t, s.Sync(ctx), tw.ErrInvalidArgument)
	}
}

func TestATracedStepGroupsClipsAndAccumulates(t *testing.T) {
	s := open(t)
	a, b := must(s.Variable(ctx, vector(s.Scope, 1))), must(s.Variable(ctx, vector(s.Scope, 1)))
	variables := map[string]*tw.Tensor{"b": b, "a": a}
	o := must(s.Optimizer(ctx, variables, tw.OptimizerConfig{
		Rule: "sgd", LR: tw.ConstantRate(0.5), ClipNorm: 1, Accumulate: 2,
		Options: []tw.Attr{tw.WithWeightDecay(0.1)},
		Groups:  []tw.Group{{Match: []string{"b*"}, LRScale: 2, Options: []tw.Attr{tw.WithWeightDecay(0)}}},
	}))
	step := must(s.Function(ctx, nil, func(s *tw.Scope, _ []*tw.Tensor) ([]*tw.Tensor, error) {
		tape := s.Tape()
		s.Step(o, tape.Gradient(s.Add(s.Multiply(a, 3), s.Multiply(b, 4)), o.Variables...))
		return nil, nil
	}))
	fresh := s.OptimizerState(o)
	s.Call(step)
	if err := s.LoadOptimizerState(ctx, o, fresh); err != nil {
		t.Fatal(err)
	}
	s.Call(step)
	expectFloats(t, a, 1)
	s.Call(step)
	expectNear[float32](t, a, 1-0.5*(0.6+0.1))
	expectNear[float32](t, b, 1-0.8)

	s.Step(o, []*tw.Tensor{a})
	expectError(t, readError(a), tw.ErrInvalidArgument, "needs 2 gradients")
	_, err := s.Optimizer(ctx, variables, tw.OptimizerConfig{Rule: "adam"})
	expectError(t, err, tw.ErrInvalidArgument, "lr")
}

func TestVmapEqualsALoop(t *testing.T) {
	s := open(t)
	pair := tw.Spec{DType: tw.Float32, Shape: []int{2}}
	dot := must(s.Function(ctx, []tw.Spec{pair, pair}, func(s *tw.Scope, args []*tw.Tensor) ([]*tw.Tensor, error) {
		return []*tw.Tensor{s.Sum(s.Multiply(args[0], args[1]))}, nil
	}))
	x := tw.FromSlice(s.Scope, []float32{1, 2, 3, 4}, 2, 2)
	expectFloats(t, s.Vmap(dot, x, x)[0], 5, 25)
	expectFloats(t, s.VmapAxes(dot, []int{-1, tw.Shared}, []int{0}, x, vector(s.Scope, 1, 10))[0], 31, 42)
	expectError(t, readError(s.Vmap(dot, x, s.Ones([]int{3, 2}))[0]), tw.ErrInvalidArgument)
}

func TestJVP(t *testing.T) {
	s := open(t)
	x, direction := vector(s.Scope, 1, 2), vector(s.Scope, 1, 10)
	cubed := func(s *tw.Scope, args []*tw.Tensor) ([]*tw.Tensor, error) {
		values, derivatives := s.JVP(func(args []*tw.Tensor) []*tw.Tensor {
			return []*tw.Tensor{s.Pow(args[0], 3), x}
		}, args, []*tw.Tensor{direction})
		return append(values, derivatives...), nil
	}
	traced := must(s.Function(ctx, []tw.Spec{must(x.Spec(ctx))}, cubed))
	for _, results := range [][]*tw.Tensor{must(cubed(s.Scope, []*tw.Tensor{x})), s.Call(traced, x)} {
		expectFloats(t, results[0], 1, 8)
		expectFloats(t, results[2], 3, 120)
		expectFloats(t, results[3], 0, 0)
	}
	expectError(t, readError(must(cubed(s.Scope, []*tw.Tensor{vector(s.Scope, 1)}))[2]), tw.ErrInvalidArgument, "tangent")
	expectError(t, readError(must(cubed(s.Scope, []*tw.Tensor{x, x}))[2]), tw.ErrInvalidArgument, "2 primals")
}

func TestNamedTensorsOutliveTheirSession(t *testing.T) {
	first, second := open(t), open(t)
	w := must(first.Variable(ctx, vector(first.Scope, 1, 2)))
	if err := first.KeepNamed(ctx, t.Name(), map[string]*tw.Tensor{"w": w, "c": vector(first.Scope, 7)}, false); err != nil {
		t.Fatal(err)
	}
	first.Assign(w, first.Add(w, 1))
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	kept := must(second.Attach(ctx, t.Name()))
	second.Assign(kept["w"], second.Multiply(kept["w"], kept["c"]))
	expectFloats(t, kept["w"], 14, 21)
	if all := must(second.ListNamed(ctx)); len(all) != 1 || all[0].Bytes != 12 || all[0].Tensors["w"].String() != "float32[2]" {
		t.Errorf("got %v", all)
	}
	expectError(t, second.KeepNamed(ctx, t.Name(), map[string]*tw.Tensor{"c": kept["c"]}, false), tw.ErrAlreadyExists)
	if err := second.Forget(ctx, t.Name()); err != nil {
		t.Error(err)
	}
	_, err := second.Attach(ctx, t.Name())
	expectError(t, err, tw.ErrNotFound)
}
