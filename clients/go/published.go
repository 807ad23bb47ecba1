package tensorwire

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/url"
	"reflect"
	"strconv"
)

// Array is a tensor's values in this program's memory: row-major and little-endian.
type Array struct {
	Spec
	Data []byte
}

// NewArray copies row-major values. With no shape, it is a vector.
func NewArray[T Element](values []T, shape ...int) Array {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	// Every Element has a fixed size, so this cannot fail.
	data, _ := binary.Append([]byte{}, binary.LittleEndian, values)
	return Array{Spec{DType: dtypeOf[T](), Shape: shape}, data}
}

// Values is [Read] for an [Array]. It takes any value, so that a part of [Reply.Outputs] needs no
// type assertion first.
func Values[T Element](array any) ([]T, error) {
	if a, ok := array.(Array); ok {
		return valuesOf[T](a.Spec, a.Data)
	}
	return nil, errorf(ErrInvalidArgument, "needs an Array, got %T", array)
}

// Reply is what a published function gives.
type Reply struct {
	Version int
	// Outputs is an [Array], or is nested as the function's results were, in []any and map[string]any.
	Outputs any
}

// CallPublished runs a published function, in its latest version if version is 0. An input is an
// [Array], or a number or nested slices of numbers, which take the dtype that the function needs.
func (s *Session) CallPublished(ctx context.Context, name string, version int, inputs ...any) (Reply, error) {
	entries := make([]any, len(inputs))
	for at, input := range inputs {
		var ok bool
		if array, isArray := input.(Array); isArray {
			entries[at] = map[string]any{"dtype": array.DType, "shape": list(array.Shape), "data": list(array.Data)}
		} else if entries[at], ok = plain(reflect.ValueOf(input)); !ok {
			return Reply{}, errorf(ErrInvalidArgument, "input %d must be numbers or an Array, got %T", at, input)
		}
	}
	path := fmt.Sprintf("/v1/functions/%s/call", url.PathEscape(name))
	if version != 0 {
		path += "?version=" + strconv.Itoa(version)
	}
	var reply struct {
		Version int `msgpack:"version"`
		Outputs any `msgpack:"outputs"`
	}
	err := s.channel.transport.post(ctx, request{path: path}, map[string]any{"inputs": entries}, &reply)
	return Reply{reply.Version, withArrays(reply.Outputs)}, err
}

// plain spells out nested slices, since msgpack takes []uint8 for bytes and has no complex numbers.
func plain(value reflect.Value) (any, bool) {
	switch kind := value.Kind(); {
	case kind == reflect.Interface:
		return plain(value.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		items := make([]any, value.Len())
		for at := range items {
			var ok bool
			if items[at], ok = plain(value.Index(at)); !ok {
				return nil, false
			}
		}
		return items, true
	case !value.IsValid():
		return nil, false
	}
	scalar := scalarOperand(value.Interface())
	return scalar.value, scalar.kind != ""
}

// withArrays puts an Array in place of each tensor, which alone has bytes in it.
func withArrays(part any) any {
	switch part := part.(type) {
	case []any:
		for at, item := range part {
			part[at] = withArrays(item)
		}
	case map[string]any:
		if data, ok := part["data"].([]byte); ok {
			// A size may be of any numeric type, and the decoder knows them all.
			var wire wireSpec
			delete(part, "data")
			if fields, err := encode(part); err == nil && decode(fields, &wire) == nil {
				return Array{wire.spec(), data}
			}
		}
		for key, item := range part {
			part[key] = withArrays(item)
		}
	}
	return part
}
