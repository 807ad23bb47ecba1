package tensorwire

import "context"

// Named is what the server keeps under a name.
type Named struct {
	Name  string
	Bytes int64
	// Tensors has their specs by path.
	Tensors map[string]Spec
}

type namedListing struct {
	Name    string  `msgpack:"name"`
	Bytes   float64 `msgpack:"bytes"`
	Tensors []struct {
		Path     string `msgpack:"path"`
		wireSpec `msgpack:",inline"`
	} `msgpack:"tensors"`
}

// KeepNamed keeps tensors and variables on the server, for any of the tenant's sessions to attach to.
// Nothing is copied, so later assignments are kept too. A name that is in use needs overwrite.
func (s *Scope) KeepNamed(ctx context.Context, name string, tensors map[string]*Tensor, overwrite bool) error {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	pairs, err := s.pairsOf(tensors)
	if err != nil {
		return err
	}
	for _, t := range tensors {
		c.isSharing = c.isSharing || t.isVariable
	}
	return c.query(ctx, new(bool), "keep", name, pairs, map[string]any{"overwrite": overwrite})
}

// ListNamed gives all that the tenant keeps, sorted by name.
func (s *Scope) ListNamed(ctx context.Context) ([]Named, error) {
	s.channel.Lock()
	defer s.channel.Unlock()
	var listings []namedListing
	if err := s.channel.query(ctx, &listings, "kept"); err != nil {
		return nil, err
	}
	all := make([]Named, len(listings))
	for at, found := range listings {
		all[at] = Named{found.Name, int64(found.Bytes), map[string]Spec{}}
		for _, t := range found.Tensors {
			all[at].Tensors[t.Path] = t.spec()
		}
	}
	return all, nil
}

// Attach gives what is kept under a name, by path and with no copy. A lone tensor that another
// language has kept has the path "".
func (s *Scope) Attach(ctx context.Context, name string) (map[string]*Tensor, error) {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	var found [1]namedListing
	if err := c.query(ctx, &found, "kept", name); err != nil {
		return nil, err
	}
	paths := []string{}
	for _, t := range found[0].Tensors {
		paths = append(paths, t.Path)
	}
	first := c.reserve(len(paths))
	made := s.newHandles(first, len(paths))
	var answers []struct {
		Variable bool `msgpack:"variable"`
		wireSpec `msgpack:",inline"`
	}
	if err := c.query(ctx, &answers, "attach", first, name, paths); err != nil {
		for _, h := range made {
			h.free()
		}
		return nil, err
	}
	tensors := make(map[string]*Tensor, len(paths))
	for at, h := range made {
		// It is made outside any trace, which then captures it.
		h.spec, h.isVariable, h.trace = answers[at].spec().known(), answers[at].Variable, nil
		tensors[paths[at]], c.isSharing = (*Tensor)(h), c.isSharing || h.isVariable
	}
	return tensors, nil
}

// Forget removes a name. Its memory is freed once no session is attached.
func (s *Scope) Forget(ctx context.Context, name string) error {
	s.channel.Lock()
	defer s.channel.Unlock()
	return s.channel.query(ctx, new(bool), "forget", name)
}
