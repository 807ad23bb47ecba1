package tensorwire_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	tw "tensorwire"
)

type jsonTensor struct {
	DType tw.DType
	Shape []int
	Data  []any
}

var vectors = func() (file struct {
	Tensors []struct {
		Name, Bytes, Msgpack string
		JSON                 jsonTensor
	}
	Scalars []struct {
		Name, Bytes, Msgpack string
		DType                tw.DType
	}
	Errors []struct {
		Name, Op string
		Inputs   []json.RawMessage
		Attrs    map[string]int
		Error    tw.Error
	}
}) {
	must(0, unmarshal(must(os.ReadFile("../../api/wire-vectors.json")), &file))
	if len(file.Tensors)*len(file.Scalars)*len(file.Errors) == 0 {
		panic("a group of vectors is empty")
	}
	return file
}()

func unmarshal(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

func unpack(content []byte) (value map[string]any) {
	must(0, msgpack.Unmarshal(content, &value))
	return value
}

func parseFloat(spelled any) float64 {
	if spelled == "NaN" {
		// Go's own NaN has a payload, and NumPy's has none.
		return math.Float64frombits(0x7ff8 << 48)
	}
	return must(strconv.ParseFloat(fmt.Sprint(spelled), 64))
}

func valuesOf[T tw.Element](tensor jsonTensor) []T {
	values := make([]T, len(tensor.Data))
	for at, spelled := range tensor.Data {
		switch value := reflect.ValueOf(&values[at]).Elem(); {
		case value.CanFloat():
			value.SetFloat(parseFloat(spelled))
		case value.CanComplex():
			value.SetComplex(complex(parseFloat(spelled.([]any)[0]), parseFloat(spelled.([]any)[1])))
		default:
			must(fmt.Sscan(fmt.Sprint(spelled), &values[at]))
		}
	}
	return values
}

// typed gives the two ways between a dtype's JSON form and a tensor.
type typed struct {
	upload func(*tw.Scope, jsonTensor) *tw.Tensor
	check  func(*testing.T, *tw.Tensor, jsonTensor)
}

func typedAs[T tw.Element]() typed {
	bits := func(values []T) []byte { return must(binary.Append(nil, binary.LittleEndian, values)) }
	return typed{
		func(s *tw.Scope, x jsonTensor) *tw.Tensor {
			return s.Astype(s.Reshape(tw.FromSlice(s, valuesOf[T](x)), x.Shape), x.DType)
		},
		func(t *testing.T, tensor *tw.Tensor, x jsonTensor) {
			if got := must(tw.Read[T](ctx, tensor)); !bytes.Equal(bits(got), bits(valuesOf[T](x))) {
				t.Errorf("read %v; want %v", got, x.Data)
			}
		},
	}
}

var byDType = map[tw.DType]typed{
	tw.Bool: typedAs[bool](), tw.Int8: typedAs[int8](), tw.Int16: typedAs[int16](),
	tw.Int32: typedAs[int32](), tw.Int64: typedAs[int64](), tw.Uint8: typedAs[uint8](),
	tw.Uint16: typedAs[uint16](), tw.Uint32: typedAs[uint32](), tw.Uint64: typedAs[uint64](),
	tw.Float16: typedAs[float32](), tw.BFloat16: typedAs[float32](), tw.Float32: typedAs[float32](),
	tw.Float64: typedAs[float64](), tw.Complex64: typedAs[complex64](), tw.Complex128: typedAs[complex128](),
}

// recorded opens a session, and gives a function that takes the commands sent so far.
func recorded(t *testing.T) (*tw.Session, func() [][]any) {
	var lock sync.Mutex
	var commands [][]any
	address := proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/batches") {
			body := must(io.ReadAll(r.Body))
			r.Body = io.NopCloser(bytes.NewReader(body))
			lock.Lock()
			for _, command := range unpack(body)["commands"].([]any) {
				commands = append(commands, command.([]any))
			}
			lock.Unlock()
		}
		server.ServeHTTP(w, r)
	})
	return openAt(t, address), func() (taken [][]any) {
		lock.Lock()
		defer lock.Unlock()
		taken, commands = commands, nil
		return taken
	}
}

func TestTensorVectors(t *testing.T) {
	session, sent := recorded(t)
	for _, v := range vectors.Tensors {
		t.Run(v.Name, func(t *testing.T) {
			sent()
			spec, typed := tw.Spec{DType: v.JSON.DType, Shape: v.JSON.Shape}, byDType[v.JSON.DType]
			tensor := session.FromBytes(spec, must(hex.DecodeString(v.Bytes)))
			typed.check(t, tensor, v.JSON)
			if got, want := sent()[0][2], unpack(must(hex.DecodeString(v.Msgpack))); !reflect.DeepEqual(got, want) {
				t.Errorf("sent %v; want %v", got, want)
			}
			// The server makes the half floats from float32, and is free to choose their NaN.
			uploaded := typed.upload(session.Scope, v.JSON)
			got, data, err := uploaded.Bytes(ctx)
			isHalf := spec.DType == tw.Float16 || spec.DType == tw.BFloat16
			if err != nil || !reflect.DeepEqual(got, spec) || (!isHalf && hex.EncodeToString(data) != v.Bytes) {
				t.Errorf("got %v, %x, %v; want %v, %s", got, data, err, spec, v.Bytes)
			}
		})
	}
}

func TestScalarVectors(t *testing.T) {
	session := open(t)
	for _, v := range vectors.Scalars {
		for _, scalar := range unpack(must(hex.DecodeString(v.Msgpack))) {
			if pair, ok := scalar.([]any); ok {
				scalar = complex(pair[0].(float64), pair[1].(float64))
			}
			for _, way := range []string{"checked", "prepared"} {
				_, data, err := session.Where(true, scalar, session.Zeros(nil, tw.WithDType(v.DType))).Bytes(ctx)
				if hex.EncodeToString(data) != v.Bytes {
					t.Errorf("%s, %s: got %x, %v; want %s", v.Name, way, data, err, v.Bytes)
				}
			}
		}
	}
}

func TestErrorVectors(t *testing.T) {
	session := open(t)
	for _, v := range vectors.Errors {
		var operands []tw.Operand
		for _, input := range v.Inputs {
			if x := (jsonTensor{}); unmarshal(input, &x) == nil {
				operands = append(operands, byDType[x.DType].upload(session.Scope, x))
			} else {
				operands = append(operands, must(strconv.Atoi(string(input))))
			}
		}
		var attrs []tw.Attr
		for name, value := range v.Attrs {
			attrs = append(attrs, tw.Attr{Name: name, Value: value})
		}
		results, err := session.Op(ctx, v.Op, operands, attrs...)
		if err == nil {
			err = readError(results[0])
		}
		var got *tw.Error
		if !errors.As(err, &got) || got.Code != v.Error.Code || got.Reason != v.Error.Reason {
			t.Errorf("%s: got %#v; want %#v", v.Name, err, v.Error)
		}
	}
}
