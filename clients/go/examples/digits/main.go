// Trains the classifier of examples/digits.py on a tensorwire server. Its argument is the path of
// examples/digits.csv, which credits the data.
package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"strconv"

	tw "tensorwire"
)

const (
	epochs  = 40
	batch   = 32
	heldOut = 360
	pixels  = 64
)

var (
	widths = []int{pixels, 128, 64, 10}
	random = rand.New(rand.NewPCG(0, 0))
)

// model has the weights and then the bias of each layer.
type model []*tw.Tensor

func newModel(ctx context.Context, s *tw.Scope) (model, error) {
	var m model
	for layer, outputs := range widths[1:] {
		inputs := widths[layer]
		weights := make([]float32, inputs*outputs)
		for at := range weights {
			weights[at] = float32(random.NormFloat64() * math.Sqrt(2/float64(inputs)))
		}
		for _, initial := range []*tw.Tensor{tw.FromSlice(s, weights, inputs, outputs), s.Zeros([]int{outputs})} {
			parameter, err := s.Variable(ctx, initial)
			if err != nil {
				return nil, err
			}
			m = append(m, parameter)
		}
	}
	return m, nil
}

func (m model) logits(s *tw.Scope, x *tw.Tensor) *tw.Tensor {
	for at := 0; at < len(m); at += 2 {
		if at > 0 {
			x = s.Relu(x)
		}
		x = s.Add(s.Matmul(x, m[at]), m[at+1])
	}
	return x
}

func (m model) trainStep(s *tw.Scope, args []*tw.Tensor) ([]*tw.Tensor, error) {
	images, labels, rate := args[0], args[1], args[2]
	tape := s.Tape()
	loss := s.Mean(s.SparseSoftmaxCrossEntropy(m.logits(s, images), labels))
	for at, gradient := range tape.Gradient(loss, m...) {
		s.Assign(m[at], s.Subtract(m[at], s.Multiply(rate, gradient)))
	}
	return []*tw.Tensor{loss}, nil
}

// digits has a row for each image: its pixels, and then its label.
type digits [][]int64

func readDigits(path string) (digits, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comment, reader.FieldsPerRecord = '#', pixels+1
	records, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	rows := make(digits, len(records))
	for at, record := range records {
		for _, field := range record {
			value, err := strconv.ParseInt(field, 10, 64)
			if err != nil {
				return nil, err
			}
			rows[at] = append(rows[at], value)
		}
	}
	return rows, nil
}

func (d digits) shuffle() {
	random.Shuffle(len(d), func(i, j int) { d[i], d[j] = d[j], d[i] })
}

func (d digits) upload(s *tw.Scope) (images, labels *tw.Tensor) {
	var shades []float32
	var classes []int64
	for _, row := range d {
		for _, value := range row[:pixels] {
			shades = append(shades, float32(value)/16)
		}
		classes = append(classes, row[pixels])
	}
	return tw.FromSlice(s, shades, len(d), pixels), tw.FromSlice(s, classes)
}

func train(ctx context.Context, path string) error {
	all, err := readDigits(path)
	if err != nil {
		return err
	}
	all.shuffle()
	test, training := all[:heldOut], all[heldOut:]

	session, err := tw.Connect(ctx, tw.Config{})
	if err != nil {
		return err
	}
	defer session.Close()
	m, err := newModel(ctx, session.Scope)
	if err != nil {
		return err
	}
	step, err := session.Function(ctx, []tw.Spec{
		{DType: tw.Float32, Shape: []int{batch, pixels}},
		{DType: tw.Int64, Shape: []int{batch}},
		{DType: tw.Float32},
	}, m.trainStep)
	if err != nil {
		return err
	}

	s := session.NewScope()
	for epoch := range epochs {
		training.shuffle()
		var losses []*tw.Tensor
		for at := 0; at+batch <= len(training); at += batch {
			images, labels := training[at : at+batch].upload(s)
			losses = append(losses, s.Call(step, images, labels, 0.2*(1-float64(epoch)/epochs))[0])
		}
		loss, err := tw.Item[float32](ctx, s.Mean(s.Stack(losses)))
		if err != nil {
			return err
		}
		fmt.Printf("epoch %2d/%d  loss %.4f\n", epoch+1, epochs, loss)
		s.Free()
	}

	images, labels := test.upload(s)
	correct := s.Equal(s.Argmax(m.logits(s, images), tw.WithAxis(1)), labels)
	accuracy, err := tw.Item[float32](ctx, s.Mean(correct))
	if err != nil {
		return err
	}
	fmt.Printf("test accuracy: %.4f\n", accuracy)
	return nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: digits PATH/TO/digits.csv")
	}
	if err := train(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
