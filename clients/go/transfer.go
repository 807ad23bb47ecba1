package tensorwire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"

	"github.com/x448/float16"
)

// Smaller tensors ride in a batch, and so cost no round trip of their own.
const mostInlineBytes = 4 << 20

func dtypeOf[T Element]() DType { return DType(fmt.Sprintf("%T", *new(T))) }

// FromSlice makes a tensor from a copy of row-major values. With no shape, it is a vector.
func FromSlice[T Element](s *Scope, values []T, shape ...int) *Tensor {
	array := NewArray(values, shape...)
	return s.upload(array.Spec, array.Data)
}

// FromBytes makes a tensor of any dtype from a copy of row-major, little-endian data.
func (s *Scope) FromBytes(spec Spec, data []byte) *Tensor { return s.upload(spec, list(data)) }

func (s *Scope) upload(spec Spec, data []byte) *Tensor {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	cmd := &command{site: here(), size: len(data), outputs: s.newHandles(c.reserve(1), 1)}
	made := cmd.outputs[0]
	// It is made outside any trace, which then captures it.
	made.spec, made.trace = spec.known(), nil
	if len(data) <= mostInlineBytes {
		fields := map[string]any{"dtype": spec.DType, "shape": list(spec.Shape), "data": data}
		cmd.fields = []any{"tensor", made.id, fields, orNull(s.device)}
	} else {
		sizes := strings.ReplaceAll(strings.Trim(fmt.Sprint(spec.Shape), "[]"), " ", ",")
		query := url.Values{"dtype": {string(spec.DType)}, "shape": {sizes}}
		if s.device != "" {
			query.Set("device", s.device)
		}
		cmd.stream = &request{method: "PUT", path: made.path() + "?" + query.Encode(), body: data, raw: true}
	}
	if made.spec.byteSize() == float64(len(data)) && elementBytes[spec.DType] > 0 {
		c.post(cmd)
	} else {
		count := len(data) / max(elementBytes[spec.DType], 1)
		c.fail(cmd, errorf(ErrInvalidArgument, "cannot make %v from %d values in %d bytes", spec, count, len(data)))
	}
	return (*Tensor)(made)
}

// Read waits for a tensor and gives its row-major values. T must be its dtype, or float32 for
// Float16 and BFloat16.
func Read[T Element](ctx context.Context, t *Tensor) ([]T, error) {
	spec, data, err := t.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	return valuesOf[T](spec, data)
}

func valuesOf[T Element](spec Spec, data []byte) ([]T, error) {
	values := make([]T, len(data)/max(elementBytes[spec.DType], 1))
	if widened, ok := any(values).([]float32); ok && (spec.DType == Float16 || spec.DType == BFloat16) {
		for at := range widened {
			widened[at] = widen(spec.DType, binary.LittleEndian.Uint16(data[2*at:]))
		}
		return values, nil
	}
	if wanted := dtypeOf[T](); wanted != spec.DType {
		return nil, errorf(ErrDType, "cannot read a tensor of %s as %s; convert it with Astype", spec.DType, wanted)
	}
	_, err := binary.Decode(data, binary.LittleEndian, values)
	return values, err
}

// Item is [Read] for a tensor with one element.
func Item[T Element](ctx context.Context, t *Tensor) (T, error) {
	values, err := Read[T](ctx, t)
	if err == nil && len(values) != 1 {
		err = errorf(ErrInvalidArgument, "needs a tensor with one element, got %d", len(values))
	}
	if err != nil {
		return *new(T), err
	}
	return values[0], nil
}

// Bytes waits for the tensor, and gives what [Scope.FromBytes] takes.
func (t *Tensor) Bytes(ctx context.Context) (Spec, []byte, error) {
	if t == nil {
		return Spec{}, nil, errNilTensor()
	}
	c := t.channel
	c.Lock()
	defer c.Unlock()
	wasLarge := t.spec.isLarge()
	spec, data, err := t.handle().download(ctx)
	// Most reads are small, so one of unknown size is first tried in the batch.
	if !wasLarge && t.spec.isLarge() && errors.Is(err, ErrResourceExhausted) && !errors.Is(err, ErrMemoryLimit) {
		spec, data, err = t.handle().download(ctx)
	}
	if err == nil {
		err = c.reportFailedSteps()
	}
	if err != nil {
		return Spec{}, nil, c.report(err)
	}
	return spec, data, nil
}

func (h *handle) download(ctx context.Context) (Spec, []byte, error) {
	if err := (&Scope{channel: h.channel}).check(h); err != nil {
		return Spec{}, nil, err
	}
	cmd := &command{inputs: []*handle{h}}
	if h.spec.isLarge() {
		cmd.stream = &request{method: "GET", path: h.path(), raw: true}
	} else {
		cmd.fields = []any{"read", h.id}
	}
	reply, err := h.channel.ask(ctx, cmd)
	if err != nil {
		return Spec{}, nil, err
	}
	if cmd.stream != nil {
		return h.spec.known().Spec, reply, nil
	}
	var tensor struct {
		wireSpec `msgpack:",inline"`
		Data     []byte `msgpack:"data"`
	}
	err = decode(reply, &tensor)
	return tensor.spec(), tensor.Data, err
}

func (h *handle) path() string { return fmt.Sprintf("%s/tensors/%d", h.channel.path, h.id) }

// byteSize is a float, so that no shape overflows it. It is NaN unless the shape is known.
func (s *knownSpec) byteSize() float64 {
	if s == nil || s.UnknownRank {
		return math.NaN()
	}
	bytes := float64(elementBytes[s.DType])
	for _, size := range s.Shape {
		if size < 0 {
			return math.NaN()
		}
		bytes *= float64(size)
	}
	return bytes
}

func (s *knownSpec) isLarge() bool { return s.byteSize() > mostInlineBytes }

func widen(dtype DType, bits uint16) float32 {
	if dtype == BFloat16 {
		return math.Float32frombits(uint32(bits) << 16)
	}
	return float16.Frombits(bits).Float32()
}
