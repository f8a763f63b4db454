// A program that scripts/test-go builds outside the checkout. It loads a model, and prints the norm
// of its embedding.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"

	"loadstone"
)

func main() {
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string) error {
	model, err := loadstone.LoadModel(ctx, path, nil)
	if err != nil {
		return err
	}
	defer model.Close()
	embedding, err := model.Tensor("model.embed_tokens.weight")
	if err != nil {
		return err
	}
	defer embedding.Close()
	values, failure := embedding.Values()
	var squares float64
	for value := range values {
		squares += float64(value * value)
	}
	fmt.Printf("%v %v, norm %.3f\n", embedding.DType(), embedding.Shape(), math.Sqrt(squares))
	return failure()
}
