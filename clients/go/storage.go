package tensorwire

import (
	"context"
	"maps"
	"slices"
)

// Load gives the named tensors of a file in the server's storage, or of a TensorFlow checkpoint's
// prefix or folder. With no names it gives all but strings and variants, which no tensor can hold.
func (s *Scope) Load(ctx context.Context, uri string, names ...string) (map[string]*Tensor, error) {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	var found struct {
		URI     string `msgpack:"uri"`
		Listing int64  `msgpack:"listing"`
		Tensors []struct {
			Name  string `msgpack:"name"`
			DType string `msgpack:"dtype"`
		} `msgpack:"tensors"`
	}
	reply, err := c.ask(ctx, &command{fields: []any{"inspect", uri}})
	if err == nil {
		err = decode(reply, &found)
	}
	if err != nil {
		return nil, c.report(err)
	}
	if len(names) == 0 {
		names = []string{}
		for _, stored := range found.Tensors {
			if !slices.Contains([]string{"string", "variant", "resource"}, stored.DType) {
				names = append(names, stored.Name)
			}
		}
	}
	options := map[string]any{"listing": found.Listing}
	if s.device != "" {
		options["device"] = s.device
	}
	first := c.reserve(len(names))
	made := s.newHandles(first, len(names))
	var specs []wireSpec
	reply, err = c.ask(ctx, &command{fields: []any{"load", first, found.URI, names, options}})
	if err == nil {
		err = decode(reply, &specs)
	}
	if err != nil {
		for _, h := range made {
			h.free()
		}
		return nil, c.report(err)
	}
	tensors := make(map[string]*Tensor, len(names))
	for at, h := range made {
		// It is made outside any trace, which then captures it.
		h.spec, h.trace = specs[at].spec().known(), nil
		tensors[names[at]] = (*Tensor)(h)
	}
	return tensors, nil
}

// Save writes tensors to the server's storage, all at once or not at all. The format is
// "tensorflow", "safetensors", "npz" or "npy", or "" for that of the extension. Like
// [Session.Sync], it first gives any error that no call has given.
func (s *Scope) Save(ctx context.Context, uri string, tensors map[string]*Tensor, format string) error {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	if err := c.sync(ctx); err != nil {
		return err
	}
	pairs := []any{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		h := tensors[name].handle()
		if err := s.check(h); err != nil {
			return c.report(err)
		}
		pairs = append(pairs, []any{name, h.id})
	}
	options := map[string]any{}
	if format != "" {
		options["format"] = format
	}
	_, err := c.ask(ctx, &command{fields: []any{"save", uri, pairs, options}})
	return c.report(err)
}
