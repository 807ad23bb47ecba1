package tensorwire

import (
	"fmt"
	"slices"
)

// Unknown is a size that a traced function learns only when it is called.
const Unknown = -1

// Spec is a tensor's dtype and shape. With no shape, it is a scalar's.
type Spec struct {
	DType DType
	Shape []int
	// Names may name each Unknown size. Among a function's arguments, sizes with one name must be equal.
	Names []string
	// UnknownRank stands in place of a shape, in a function that takes tensors of any rank.
	UnknownRank bool
}

// String gives text such as "float32[2 3]".
func (s Spec) String() string {
	if s.UnknownRank {
		return string(s.DType) + "[...]"
	}
	return fmt.Sprintf("%s%v", s.DType, s.Shape)
}

// knownSpec is a spec that never changes, with its part in a signature.
type knownSpec struct {
	Spec
	key string
}

func (s Spec) known() *knownSpec {
	s.Shape = slices.Clone(s.Shape)
	return &knownSpec{s, s.String()}
}

// wireSpec has floats for sizes, as the server writes those past 2^32.
type wireSpec struct {
	DType DType      `msgpack:"dtype"`
	Shape []*float64 `msgpack:"shape"`
}

func (w wireSpec) spec() Spec {
	spec := Spec{DType: w.DType, Shape: make([]int, len(w.Shape)), UnknownRank: w.Shape == nil}
	for axis, size := range w.Shape {
		if spec.Shape[axis] = Unknown; size != nil {
			spec.Shape[axis] = int(*size)
		}
	}
	return spec
}

func (s Spec) wire() map[string]any {
	if s.UnknownRank {
		return map[string]any{"dtype": s.DType, "shape": nil}
	}
	return map[string]any{"dtype": s.DType, "shape": partialShape(s.Shape, s.Names...)}
}

func partialShape(shape []int, names ...string) []any {
	sizes := make([]any, len(shape))
	for axis, size := range shape {
		if size != Unknown {
			sizes[axis] = size
		} else if axis < len(names) {
			sizes[axis] = orNull(names[axis])
		}
	}
	return sizes
}

// list keeps a nil slice from being sent as null.
func list[T any](items []T) []T {
	return append([]T{}, items...)
}

// orNull is for a setting that is left to the server when it is empty.
func orNull(setting string) any {
	if setting == "" {
		return nil
	}
	return setting
}
