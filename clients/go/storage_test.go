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

func TestLoadFailsOnAStringUnlessItIsLeftOut(t *testing.T) {
	s := open(t).NewScope()
	defer s.Free()
	_, err := s.Load(ctx, "tensorflow/strings")
	expectError(t, err, tw.ErrInvalidArgument, `tensor "grid": no tensor holds strings`)
	_, err = s.LoadExcept(ctx, "tensorflow/strings", "grid")
	expectError(t, err, tw.ErrInvalidArgument, `tensor "one"`)
	if rest := must(s.LoadExcept(ctx, "tensorflow/strings", "grid", "one")); len(rest) != 1 || rest["quantised"] == nil {
		t.Errorf("got %v", rest)
	}
}

func TestSafetensorsMetadata(t *testing.T) {
	s := open(t).NewScope()
	defer s.Free()
	tensors := map[string]*tw.Tensor{"weight": vector(s, 1)}
	if err := s.SaveSafetensors(ctx, "noted.safetensors", tensors, map[string]string{"format": "pt"}); err != nil {
		t.Fatal(err)
	}
	if got := must(s.Metadata(ctx, "noted.safetensors")); len(got) != 1 || got["format"] != "pt" {
		t.Errorf("got %v", got)
	}
}
