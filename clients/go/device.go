package tensorwire

import "context"

// OnDevice is [Scope.NewScope], but its ops run on a device such as "GPU:0", and its tensors are
// made there. With "", as in a session's own scope, an op runs where its inputs are.
func (s *Scope) OnDevice(name string) *Scope {
	placed := s.NewScope()
	placed.device = name
	return placed
}

// ToDevice copies a tensor to a device. Gradients flow back through it.
func (s *Scope) ToDevice(x *Tensor, name string) *Tensor {
	placed := s.OnDevice(name)
	return placed.Keep(placed.Identity(x))
}

// Devices gives the full names of the server's devices.
func (s *Session) Devices(ctx context.Context) (names []string, err error) {
	s.channel.Lock()
	defer s.channel.Unlock()
	err = s.channel.query(ctx, &names, "devices")
	return names, err
}

// Device waits for the tensor, and gives the full name of its device.
func (t *Tensor) Device(ctx context.Context) (string, error) {
	if _, err := t.Spec(ctx); err != nil {
		return "", err
	}
	c := t.channel
	c.Lock()
	defer c.Unlock()
	if err := (&Scope{channel: c}).check(t.handle()); err != nil {
		return "", c.report(err)
	}
	var described struct {
		Device string `msgpack:"device"`
	}
	err := c.query(ctx, &described, "describe", t.id)
	return described.Device, err
}
