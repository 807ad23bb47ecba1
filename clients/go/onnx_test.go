package tensorwire_test

import (
	"reflect"
	"testing"

	tw "tensorwire"
)

func TestONNXRoundTrip(t *testing.T) {
	session := open(t)
	s := session.NewScope()
	weights := must(s.Variable(ctx, tw.FromSlice(s, []float32{1, 2, 3, 4}, 2, 2)))
	rows := tw.Spec{DType: tw.Float32, Shape: []int{tw.Unknown, 2}, Names: []string{"batch", ""}}
	f := must(s.Function(ctx, []tw.Spec{rows}, func(s *tw.Scope, args []*tw.Tensor) ([]*tw.Tensor, error) {
		return []*tw.Tensor{s.Matmul(args[0], weights), s.Negative(args[0])}, nil
	}))
	inputs, outputs := []string{"x"}, []string{"y", "minus"}
	if err := s.SaveONNX(ctx, "linear.onnx", f, inputs, outputs); err != nil {
		t.Fatal(err)
	}
	stored := must(s.LoadONNX(ctx, "linear.onnx", tw.ONNXOptions{}))
	if want := []tw.NamedSpec{{Name: "x", Spec: rows}}; !reflect.DeepEqual(stored.Inputs, want) {
		t.Errorf("got %#v", stored.Inputs)
	}
	x := tw.FromSlice(s, []float32{1, 10}, 1, 2)
	results := must(s.Run(stored, map[string]*tw.Tensor{"x": x}))
	expectFloats(t, results["y"], 31, 42)
	expectFloats(t, results["minus"], -1, -10)
	_, err := s.Run(stored, map[string]*tw.Tensor{"z": x})
	expectError(t, err, tw.ErrInvalidArgument, `takes ["x"], got ["z"]`)

	data := must(s.ExportONNX(ctx, f, inputs, outputs))
	trainable := must(s.ParseONNX(ctx, data, tw.ONNXOptions{Trainable: true}))
	if len(trainable.Variables) != 1 {
		t.Fatalf("got %v", trainable.Variables)
	}
	for _, variable := range trainable.Variables {
		s.Assign(variable, s.Multiply(variable, 2))
	}
	expectFloats(t, s.Call(trainable.Function, x)[0], 62, 84)

	_, err = s.ParseONNX(ctx, []byte("version https://git-lfs"), tw.ONNXOptions{})
	expectError(t, err, tw.ErrInvalidArgument, "Git LFS pointer")
	_, err = s.ExportONNX(ctx, f, nil, outputs)
	expectError(t, err, tw.ErrInvalidArgument, "1 distinct names")
	s.Free()
	expectLive(t, session, 0)
	expectNoErrors(t, session)
}
