package tensorwire

import (
	"context"
	"maps"
	"slices"
)

// OptimizerConfig says how to update variables. Only Rule and LR are needed.
type OptimizerConfig struct {
	// Rule is "sgd", "adam", "adamw", "rmsprop", "lion", "adafactor" or "muon".
	Rule string
	LR   Schedule
	// Options are those of the rule's op, such as [WithWeightDecay] for [Scope.AdamwStep].
	Options []Attr
	// Groups give some variables other settings. A variable is in the first that matches.
	Groups []Group
	// ClipNorm is the greatest joint norm of a step's gradients.
	ClipNorm float64
	// Accumulate is how many calls of [Scope.Step] make one step, on the mean of their gradients.
	Accumulate int
	// Average keeps an average of the weights in the state, of which each step keeps this much.
	Average float64
}

// Group has settings that replace the optimiser's, where they are given.
type Group struct {
	// Match has patterns for the variables' names, in which * is any text.
	Match []string
	Rule  string
	LR    Schedule
	// LRScale of 0 counts as not given. To hold variables still, set LR to ConstantRate(0).
	LRScale float64
	Options []Attr
}

// Optimizer updates variables. Its state is on the server, so a step can be traced.
type Optimizer struct {
	// Variables are sorted by name, which is the order of their gradients.
	Variables []*Tensor
	// LR is the rate of the next step. If it is a [ConstantRate], it is a variable to assign.
	LR     *Tensor
	handle *handle
	state  []namedSpec
}

type namedSpec struct {
	Name     string `msgpack:"name"`
	wireSpec `msgpack:",inline"`
}

// settingsOf leaves out the fields that are zero.
func settingsOf(options []Attr, fields map[string]any) map[string]any {
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == 0 || value == 0.0 || value == "" })
	for _, option := range options {
		fields[option.Name] = option.Value
	}
	return fields
}

func (c OptimizerConfig) wire() map[string]any {
	groups := make([]any, len(c.Groups))
	for at, g := range c.Groups {
		group := settingsOf(g.Options, map[string]any{"match": list(g.Match), "rule": g.Rule, "lr_scale": g.LRScale})
		group["lr"], groups[at] = g.LR.wire, group
	}
	settings := settingsOf(c.Options, map[string]any{"clip_norm": c.ClipNorm, "accumulate": c.Accumulate, "average": c.Average})
	settings["lr"], settings["groups"] = c.LR.wire, groups
	return settings
}

// Optimizer makes an optimiser of named variables, which is freed with the scope.
func (s *Scope) Optimizer(ctx context.Context, variables map[string]*Tensor, config OptimizerConfig) (*Optimizer, error) {
	if s.trace != nil {
		return nil, errorf(ErrFailedPrecondition, "an optimiser cannot be made while tracing; make it outside the function")
	}
	c := s.channel
	c.Lock()
	defer c.Unlock()
	pairs, err := s.pairsOf(variables)
	if err != nil {
		return nil, err
	}
	made := s.newHandles(c.reserve(2), 2)
	o := &Optimizer{handle: made[0], LR: (*Tensor)(made[1])}
	if err := c.query(ctx, &o.state, "optimizer", o.handle.id, config.Rule, pairs, config.wire()); err != nil {
		made[0].free()
		made[1].free()
		return nil, err
	}
	o.LR.spec = Spec{DType: Float64}.known()
	_, o.LR.isVariable = config.LR.wire.(float64)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		o.Variables = append(o.Variables, variables[name])
	}
	return o, nil
}

// Step takes a gradient for each of o.Variables, or nil to leave one unchanged. If it fails,
// nothing changes and the session's next read returns the error.
func (s *Scope) Step(o *Optimizer, gradients []*Tensor) {
	s.channel.Lock()
	defer s.channel.Unlock()
	cmd, ids := &command{site: here(), inputs: []*handle{o.handle}}, make([]any, len(gradients))
	for at, gradient := range gradients {
		if gradient != nil {
			ids[at] = cmd.uses(gradient)
		}
	}
	cmd.fields = []any{"step", o.handle.id, ids}
	s.post(cmd, nil)
}

// OptimizerState gives a snapshot of the rate, the counts and the moments, for [Scope.Save].
func (s *Scope) OptimizerState(o *Optimizer) map[string]*Tensor {
	s.channel.Lock()
	defer s.channel.Unlock()
	first, names := s.channel.reserve(len(o.state)), make([]string, len(o.state))
	made, state := s.newHandles(first, len(o.state)), map[string]*Tensor{}
	for at, entry := range o.state {
		names[at], made[at].spec, state[entry.Name] = entry.Name, entry.spec().known(), (*Tensor)(made[at])
	}
	fields := []any{"read_state", first, o.handle.id, names}
	s.post(&command{site: here(), fields: fields, inputs: []*handle{o.handle}, outputs: made}, nil)
	return state
}

// LoadOptimizerState returns to a snapshot. It changes nothing unless every entry fits.
func (s *Scope) LoadOptimizerState(ctx context.Context, o *Optimizer, state map[string]*Tensor) error {
	s.channel.Lock()
	defer s.channel.Unlock()
	if err := s.check(o.handle); err != nil {
		return err
	}
	pairs, err := s.pairsOf(state)
	if err != nil {
		return err
	}
	return s.channel.query(ctx, new(bool), "load_state", o.handle.id, pairs)
}
