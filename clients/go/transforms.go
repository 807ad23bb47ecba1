package tensorwire

import (
	"math"
	"slices"
)

// Shared stands in place of an axis, for what is the same in all examples.
const Shared = math.MinInt

// Vmap runs f, which takes one example, on each along the first axis of args. There is no loop:
// each op runs once, on the whole batch. What f closes over is shared.
func (s *Scope) Vmap(f *Function, args ...*Tensor) []*Tensor {
	return s.VmapAxes(f, make([]int, len(args)), make([]int, f.results), args...)
}

// VmapAxes is like [Scope.Vmap], with an axis or [Shared] for each argument and each result.
func (s *Scope) VmapAxes(f *Function, inAxes, outAxes []int, args ...*Tensor) []*Tensor {
	attrs := []Attr{{"function", f.handle.id}, {"in_axes", axesOf(inAxes)}, {"out_axes", axesOf(outAxes)}}
	return s.run("vmap", f.results, withTensors(nil, args), attrs, f.handle)
}

func axesOf(axes []int) []any {
	written := make([]any, len(axes))
	for at, axis := range axes {
		if axis != Shared {
			written[at] = axis
		}
	}
	return written
}

// JVP gives the results of f at primals, which must be floats, and their derivatives along tangents.
// If a tangent does not fit, the session's next read returns the error.
func (s *Scope) JVP(f func(args []*Tensor) []*Tensor, primals, tangents []*Tensor) (values, derivatives []*Tensor) {
	temporary := s.NewScope()
	defer temporary.Free()
	accumulator := temporary.newAccumulator(len(primals), len(tangents))
	tell := func(name string, tensors ...*Tensor) {
		s.channel.Lock()
		defer s.channel.Unlock()
		s.tell(name, accumulator, tensors)
	}
	// Copies, so that a tensor that is passed twice, or that f closes over, counts once.
	args := temporary.copies(primals)
	for at, tangent := range temporary.copies(tangents[:min(len(tangents), len(args))]) {
		tell("watch_tangent", args[at], tangent)
	}
	func() {
		tell("enter")
		defer tell("exit")
		values = s.copies(f(args))
	}()
	// Each then has a tangent, so there is no answer to wait for.
	for _, value := range values {
		tell("watch_tangent", value, temporary.ZerosLike(value))
	}
	return values, s.copies(temporary.tangentsOf(accumulator, handlesOf(values)))
}

func (s *Scope) copies(tensors []*Tensor) []*Tensor {
	made := make([]*Tensor, len(tensors))
	for at, t := range tensors {
		made[at] = s.Identity(t)
	}
	return made
}

func (s *Scope) newAccumulator(primals, tangents int) *handle {
	s.channel.Lock()
	defer s.channel.Unlock()
	var problem error
	if primals != tangents {
		problem = errorf(ErrInvalidArgument, "jvp: needs a tangent for each of %d primals, got %d", primals, tangents)
	}
	made := s.newHandles(s.channel.reserve(1), 1)
	s.post(&command{site: here(), fields: []any{"accumulator", made[0].id}, outputs: made}, problem)
	return made[0]
}

func (s *Scope) tangentsOf(accumulator *handle, values []*handle) []*Tensor {
	s.channel.Lock()
	defer s.channel.Unlock()
	first := s.channel.reserve(len(values))
	made := s.newHandles(first, len(values))
	s.post(&command{
		site:    here(),
		fields:  []any{"tangents", first, accumulator.id, idsOf(values)},
		inputs:  slices.Concat([]*handle{accumulator}, values),
		outputs: made,
	}, nil)
	return tensorsOf(made)
}
