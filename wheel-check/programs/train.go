// Fits a line with the installed client.
package main

import (
	"context"
	"fmt"
	"log"

	tw "tensorwire"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	s := must(tw.Connect(ctx, tw.Config{}))
	defer s.Close()

	x := tw.FromSlice(s.Scope, []float32{-1, 0, 1, 2})
	y := tw.FromSlice(s.Scope, []float32{-1, 1, 3, 5})
	slope := must(s.Variable(ctx, tw.FromSlice(s.Scope, []float32{0})))
	intercept := must(s.Variable(ctx, tw.FromSlice(s.Scope, []float32{0})))
	parameters := []*tw.Tensor{slope, intercept}

	for range 100 {
		tape := s.Tape()
		loss := s.Mean(s.Square(s.Subtract(s.Add(s.Multiply(slope, x), intercept), y)))
		for i, gradient := range tape.Gradient(loss, parameters...) {
			s.Assign(parameters[i], s.Subtract(parameters[i], s.Multiply(gradient, 0.1)))
		}
	}
	fmt.Printf("y = %.2fx + %.2f\n", must(tw.Item[float32](ctx, slope)), must(tw.Item[float32](ctx, intercept)))
}
