package tensorwire_test

import (
	"testing"

	tw "tensorwire"
)

func TestSaveAndLoad(t *testing.T) {
	session := open(t)
	s := session.NewScope()
	for uri, format := range map[string]string{"x.safetensors": "", "bundle": "tensorflow"} {
		tensors := map[string]*tw.Tensor{"weight": vector(s, 1, 2), "bias": vector(s, 3)}
		if err := s.Save(ctx, uri, tensors, format); err != nil {
			t.Fatal(err)
		}
		loaded := must(s.Load(ctx, uri))
		expectFloats(t, s.Add(loaded["weight"], loaded["bias"]), 4, 5)
		_, err := s.Load(ctx, uri, "wieght")
		expectError(t, err, tw.ErrNotFound, `did you mean "weight"`)
	}
	s.Free()
	expectLive(t, session, 0)
	if err := session.Sync(ctx); err != nil {
		t.Error(err)
	}
}
