package tensorwire

import (
	"context"
	"maps"
	"slices"
)

// listing is what the server says of a checkpoint without loading it.
type listing struct {
	URI      string            `msgpack:"uri"`
	Listing  int64             `msgpack:"listing"`
	Names    []string          `msgpack:"names"`
	Metadata map[string]string `msgpack:"metadata"`
}

// Metadata gives the __metadata__ of a safetensors file in the server's storage.
func (s *Scope) Metadata(ctx context.Context, uri string) (map[string]string, error) {
	s.channel.Lock()
	defer s.channel.Unlock()
	var found listing
	err := s.channel.query(ctx, &found, "inspect", uri)
	return found.Metadata, err
}

// Load gives the named tensors of a file in the server's storage, or of a TensorFlow checkpoint's
// prefix or folder. With no names it gives all, and fails on an entry that no tensor can hold, such
// as a string.
func (s *Scope) Load(ctx context.Context, uri string, names ...string) (map[string]*Tensor, error) {
	return s.load(ctx, uri, names, nil)
}

// LoadExcept is like [Scope.Load], but gives all the tensors that are not named.
func (s *Scope) LoadExcept(ctx context.Context, uri string, names ...string) (map[string]*Tensor, error) {
	return s.load(ctx, uri, nil, names)
}

func (s *Scope) load(ctx context.Context, uri string, names, exclude []string) (map[string]*Tensor, error) {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	var found listing
	if err := c.query(ctx, &found, "inspect", uri, map[string]any{"exclude": exclude}); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		names = append([]string{}, found.Names...)
	}
	options := map[string]any{"listing": found.Listing, "device": orNull(s.device)}
	first := c.reserve(len(names))
	made := s.newHandles(first, len(names))
	var specs []wireSpec
	if err := c.query(ctx, &specs, "load", first, found.URI, names, options); err != nil {
		for _, h := range made {
			h.free()
		}
		return nil, err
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
	return s.save(ctx, uri, tensors, map[string]any{"format": orNull(format)})
}

// SaveSafetensors is like [Scope.Save], and also writes the file's __metadata__.
func (s *Scope) SaveSafetensors(ctx context.Context, uri string, tensors map[string]*Tensor, metadata map[string]string) error {
	return s.save(ctx, uri, tensors, map[string]any{"format": "safetensors", "metadata": metadata})
}

func (s *Scope) save(ctx context.Context, uri string, tensors map[string]*Tensor, options map[string]any) error {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	if err := c.sync(ctx); err != nil {
		return err
	}
	pairs, err := s.pairsOf(tensors)
	if err != nil {
		return err
	}
	return c.query(ctx, new(string), "save", uri, pairs, options)
}

// pairsOf gives each name with its tensor's id, sorted by name.
func (s *Scope) pairsOf(tensors map[string]*Tensor) ([]any, error) {
	pairs := []any{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		h := tensors[name].handle()
		if err := s.check(h); err != nil {
			return nil, s.channel.report(err)
		}
		pairs = append(pairs, []any{name, h.id})
	}
	return pairs, nil
}
