package loadstone_test

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"testing"

	"loadstone"
)

func counting(count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(i)
	}
	return values
}

func TestValuesOverAnyStrides(t *testing.T) {
	leavesNothing(t)
	const rows, columns = 131, 301 // More than two batches.
	whole := must(loadstone.NewTensor(counting(rows*columns), rows, columns))
	defer whole.Close()
	equal(t, must(collect(whole)), counting(rows*columns))

	turned := must(whole.Transpose(-2, -1))
	defer turned.Close()
	equal(t, [][]int{turned.Shape(), turned.Strides()}, [][]int{{columns, rows}, {1, columns}})
	var want []float32
	for i := range rows * columns {
		want = append(want, float32(i%rows*columns+i/rows))
	}
	equal(t, must(collect(turned)), want)
	equal(t, must(turned.Bytes()), little(want))
	equal(t, consume(turned.Copy(loadstone.F64)), want)
	is(t, turned.WithBytes(func([]byte) error { return nil }), loadstone.ErrInvalidArgument)
	equal(t, consume(whole.Slice(loadstone.Range{Start: -1, Stop: loadstone.End}, loadstone.Range{Stop: 3, Step: 2})),
		[]float32{130 * columns, 130*columns + 2})
	equal(t, len(consume(whole.Slice(loadstone.Range{}))), 0)
}

func TestValuesOfEveryKind(t *testing.T) {
	leavesNothing(t)
	equal(t, consume(loadstone.NewTensor([]int64{-7})), []float32{-7})
	equal(t, consume(loadstone.NewTensor([]bool{true, false}, 2)), []float32{1, 0})
	equal(t, len(consume(loadstone.NewTensor([]float64(nil), 0, 3))), 0)
	equal(t, consume(loadstone.NewTensorFromBytes(loadstone.F16, little([]uint16{0x3C00, 0xB800}), 2)), []float32{1, -0.5})
	block := little(uint16(0x4000)) // A scale of 2.
	for i := range 32 {
		block = append(block, byte(i))
	}
	equal(t, consume(loadstone.NewTensorFromBytes(loadstone.Q8_0, block, 32))[31], 62)

	notReal := must(loadstone.NewTensor([]complex64{1i}))
	defer notReal.Close()
	is(t, errorOf(collect(notReal)), loadstone.ErrUnsupported)
	is(t, errorOf(loadstone.NewTensor([]int8{1, 2}, 3)), loadstone.ErrInvalidArgument)
	is(t, errorOf(loadstone.NewTensor([]int8{1}, -1)), loadstone.ErrInvalidArgument)
}

func TestValuesAndClose(t *testing.T) {
	leavesNothing(t)
	want := counting(50_000)
	tensor := must(loadstone.NewTensor(want, len(want)))
	values, failure := tensor.Values()
	for range values {
		break
	}
	var got []float32
	for value := range values {
		tensor.Close()
		got = append(got, value)
	}
	equal(t, got, want)
	equal(t, failure(), nil)
	equal(t, inUse(), 0)
	equal(t, len(slices.Collect(values)), 0)
	is(t, failure(), fs.ErrClosed)
}

func TestWithBytesKeepsTheMemory(t *testing.T) {
	leavesNothing(t)
	tensor, mine := must(loadstone.NewTensor([]uint16{1, 258}, 2)), errors.New("mine")
	equal(t, panicOf(func() { tensor.WithBytes(func([]byte) error { panic(mine) }) }), any(mine))
	equal(t, tensor.WithBytes(func(data []byte) error {
		tensor.Close()
		equal(t, inUse() > 0, true)
		equal(t, data, []byte{1, 0, 2, 1})
		return mine
	}), mine)
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	c, ctx := openSample(t), t.Context()
	try := func(c *loadstone.Checkpoint, s *loadstone.Scope, x *loadstone.Tensor, m *loadstone.Model) {
		for _, wrapper := range []io.Closer{c, s, x, m, c, s, x, m} {
			is(t, wrapper.Close())
		}
		for _, err := range []error{
			errorOf(c.Infos()), errorOf(c.Info("")), errorOf(c.Metadata()), errorOf(c.Warnings()),
			errorOf(c.SideFile(t.Context(), "")), errorOf(c.Filter()), errorOf(c.Load(ctx, "", nil)), errorOf(c.LoadAll(ctx, nil)),
			errorOf(c.Scope(nil)), errorOf(c.LoadModel(ctx, nil)), c.Save(ctx, t.TempDir(), nil),
			errorOf(s.Child("")), errorOf(s.Get(ctx, "")), errorOf(s.Contains("")), s.Ignore(""),
			s.CheckAllUsed(), s.Bind(ctx, nil),
			errorOf(collect(x)), errorOf(x.Bytes()), errorOf(x.Copy(0)), errorOf(x.Slice()),
			errorOf(x.Transpose(0, 0)), x.WithBytes(nil),
			errorOf(m.Config()), errorOf(m.Tensor("")), errorOf(m.Tensors()),
			errorOf(m.Architecture()), errorOf(m.Hyperparameters()), errorOf(m.Modules()),
			errorOf(m.At("", 0, 0)), errorOf(m.Find("", 0, 0)),
		} {
			is(t, err, fs.ErrClosed)
		}
	}
	try(c, must(c.Scope(nil)), must(c.Load(ctx, "steps", nil)), must(loadstone.LoadModel(ctx, tinyModel, nil)))
	try(nil, nil, nil, nil)
	try(&loadstone.Checkpoint{}, &loadstone.Scope{}, &loadstone.Tensor{}, &loadstone.Model{})
}

func TestCloseDuringUse(t *testing.T) {
	leavesNothing(t)
	for range 200 {
		c := must(loadstone.OpenBytes(sample, nil))
		shared := must(c.Load(t.Context(), "a.weight", nil))
		var group sync.WaitGroup
		for range 4 {
			group.Add(1)
			go func() {
				defer group.Done()
				own, err := c.Load(t.Context(), "a.weight", nil)
				if err != nil && !errors.Is(err, fs.ErrClosed) {
					t.Error(err)
				}
				for _, tensor := range []*loadstone.Tensor{own, shared} {
					values, err := collect(tensor)
					if !errors.Is(err, fs.ErrClosed) && !slices.Equal(values, []float32{1, 2, 3, 4, 5, 6}) {
						t.Error("wrong values")
					}
					tensor.Close()
				}
				c.Close()
			}()
		}
		group.Wait()
	}
}
