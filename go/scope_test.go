package loadstone_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"strings"
	"testing"

	"loadstone"
)

func TestScope(t *testing.T) {
	c, ctx := openSample(t), t.Context()
	root := must(c.Scope(&loadstone.LoadOptions{DType: loadstone.F32}))
	c.Close()
	a := must(root.Child("a"))
	equal(t, []bool{must(a.Contains("bias")), must(a.Contains("steps"))}, []bool{true, false})
	is(t, errorOf(a.Get(ctx, "weight", 3, 2)), loadstone.ErrShapeMismatch)
	equal(t, consume(a.Get(ctx, "weight", loadstone.Any, 3)), []float32{1, 2, 3, 4, 5, 6})
	is(t, a.CheckAllUsed(), loadstone.ErrTensorUnused)
	is(t, a.CheckAllUsed("*bias"))
	tensors := loadstone.TensorMap{"F32": must(a.Get(ctx, "bias")), "F64": must(a.GetAs(ctx, "bias", loadstone.F64, 2))}
	defer tensors.Close()
	for dtype, tensor := range tensors {
		equal(t, tensor.DType().String(), dtype)
	}
	is(t, root.Ignore("steps"))
	is(t, root.CheckAllUsed())
}

func TestBind(t *testing.T) {
	root, ctx := must(openSample(t).Scope(nil)), t.Context()
	var biases []*loadstone.Tensor
	var children []*loadstone.Scope
	is(t, root.Bind(ctx, func(s *loadstone.Scope) error {
		children = append(children, must(s.Child("a")))
		is(t, s.Ignore("steps"))
		return children[len(children)-1].Bind(ctx, func(a *loadstone.Scope) error {
			biases = append(biases, must(a.Get(ctx, "bias", 2)))
			return must(a.Get(ctx, "weight", 2, 3)).Close()
		})
	}))
	equal(t, len(biases), 2)
	is(t, errorOf(collect(biases[0])), fs.ErrClosed)
	is(t, errorOf(children[0].Get(ctx, "bias")), fs.ErrClosed)
	equal(t, consume(biases[1], nil), []float32{1, -2})
}

func TestBindFails(t *testing.T) {
	c, ctx, mine := openSample(t), t.Context(), errors.New("mine")
	err := must(c.Scope(nil)).Bind(ctx, func(s *loadstone.Scope) error {
		return errors.Join(errorOf(s.Get(ctx, "a.weight", 3, 2)), errorOf(s.Get(ctx, "a.gone")))
	})
	for _, name := range []string{"a.weight", "a.gone", "steps"} {
		equal(t, strings.Contains(err.Error(), name), true)
	}

	bind := func(ctx context.Context, inPass int, fail func() error) error {
		return must(c.Scope(nil)).Bind(ctx, func(s *loadstone.Scope) error {
			must(s.Get(t.Context(), "steps"))
			if inPass--; inPass == 0 {
				is(t, s.Ignore("*"))
				return fail()
			}
			return s.Ignore("*")
		})
	}
	for pass := 1; pass <= 2; pass++ {
		equal(t, bind(ctx, pass, func() error { return mine }), mine)
		equal(t, panicOf(func() { bind(ctx, pass, func() error { panic(mine) }) }), any(mine))
	}
	cancellable, cancel := context.WithCancel(ctx)
	is(t, bind(cancellable, 1, func() error { cancel(); return nil }), context.Canceled)
}

func TestModel(t *testing.T) {
	leavesNothing(t)
	model := must(loadstone.LoadModel(t.Context(), tinyModel, nil))
	config := must(model.Config())
	equal(t, []int{config.VocabSize, config.HiddenSize, config.IntermediateSize, len(config.Layers),
		config.NumAttentionHeads, config.NumKeyValueHeads, config.HeadDim}, []int{128, 32, 64, 2, 4, 2, 8})
	equal(t, []bool{config.TieWordEmbeddings, config.QKNorm, config.QKVBias}, []bool{true, true, false})
	for i := range 4 { // 10000 ^ (-2i / 8)
		equal(t, math.Abs(float64(config.Layers[1].RopeFrequencies[i])*math.Pow10(i)-1) < 1e-6, true)
	}
	all := must(model.Tensors())
	equal(t, len(all), 2+2*11)
	all.Close()
	is(t, errorOf(model.Tensor("gone")), loadstone.ErrTensorNotFound)

	head := must(model.Tensor("lm_head.weight"))
	model.Close()
	equal(t, consume(head, nil), consume(loadstone.Load(t.Context(), tinyModel, "model.embed_tokens.weight", nil)))
}
