package loadstone_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"loadstone"
)

func TestContents(t *testing.T) {
	c := openSample(t)
	equal(t, c.Format(), "safetensors")
	equal(t, len(must(c.Infos())), 3)
	equal(t, must(c.Info("a.weight")),
		loadstone.TensorInfo{Name: "a.weight", DType: loadstone.F32, Shape: []int{2, 3}, Bytes: 24})
	equal(t, must(c.Metadata()), map[string]any{"by": "hand", "old": "x"})
	is(t, errorOf(c.Info("b")), loadstone.ErrTensorNotFound)
	is(t, errorOf(c.SideFile(t.Context(), "config.json")), fs.ErrNotExist)

	folder := must(loadstone.Open(t.Context(), tinyModel, nil))
	defer folder.Close()
	equal(t, must(folder.SideFile(t.Context(), "config.json")), must(os.ReadFile(tinyModel+"/config.json")))
	equal(t, must(loadstone.ParseDType("bfloat16")).String(), "BF16")
}

func TestMetadataHasGoTypes(t *testing.T) {
	want := map[string]any{"list": []any{int16(-1), int16(2)}}
	entries := little("list", uint32(9), uint32(3), uint64(2), []int16{-1, 2})
	for kind, value := range []any{uint8(200), int8(-3), uint16(60000), int16(-4), uint32(1 << 31), int32(-5),
		float32(0.5), true, "a\x00b", nil, uint64(1 << 63), int64(-1 << 40), 0.1} { // By GGUF's type numbers.
		if key := string(rune('a' + kind)); value != nil {
			want[key], entries = value, little(entries, key, uint32(kind), value)
		}
	}
	file := little([]byte("GGUF"), uint32(3), uint64(0), uint64(len(want)), entries)
	c := must(loadstone.OpenBytes(append(file, make([]byte, -len(file)&31)...), nil))
	defer c.Close()
	equal(t, must(c.Metadata()), want)
}

func TestErrors(t *testing.T) {
	c, missing := openSample(t), filepath.Join(t.TempDir(), "missing.safetensors")
	_, err := loadstone.Open(t.Context(), missing, nil)
	is(t, err, fs.ErrNotExist, loadstone.ErrFileNotFound)
	var failure *loadstone.Error
	equal(t, errors.As(err, &failure) && strings.Contains(failure.Message, missing), true)
	equal(t, errors.Is(err, loadstone.ErrTruncated) || errors.Is(err, fs.ErrExist), false)

	is(t, errorOf(loadstone.OpenBytes(sample[:len(sample)-1], nil)), loadstone.ErrTruncated)
	is(t, errorOf(loadstone.OpenBytes(sample, &loadstone.OpenOptions{Limits: loadstone.Limits{Tensors: 2}})),
		loadstone.ErrLimitExceeded)
	for _, err := range []error{
		errorOf(loadstone.Open(t.Context(), tinyModel+"\x00x", nil)),
		errorOf(loadstone.OpenReaderAt(t.Context(), nil, 1, nil)),
		errorOf(c.Load(t.Context(), "steps\x00x", nil)),
		errorOf(c.Filter("a*", "\x00")),
		errorOf(c.LoadAll(t.Context(), &loadstone.LoadOptions{MemoryLimit: -1})),
		errorOf(c.LoadAll(t.Context(), &loadstone.LoadOptions{DType: 999})),
		errorOf(c.Transpose("a.weight", 1<<32, 1)),
		c.Save(t.Context(), missing, &loadstone.SaveOptions{SetMetadata: map[string]string{"k": "\x00"}}),
	} {
		is(t, err, loadstone.ErrInvalidArgument)
	}
	is(t, errorOf(os.Stat(missing)), fs.ErrNotExist)
}

func TestViews(t *testing.T) {
	c := openSample(t)
	load := func(view *loadstone.Checkpoint, name string) []float32 {
		defer view.Close()
		runtime.GC()
		return consume(view.Load(t.Context(), name, nil))
	}
	equal(t, len(must(must(c.Filter("a.*")).Infos())), 2)
	equal(t, must(must(c.Exclude("a.*")).Infos())[0].Name, "steps")
	equal(t, load(must(c.Rename(`^a\.(b)`, `\1.b`)), "b.bias"), []float32{1, -2})
	equal(t, load(must(c.Transpose("*weight", 0, 1)), "a.weight"), []float32{1, 4, 2, 5, 3, 6})
	equal(t, load(must(c.Slice("*weight", loadstone.Range{Start: 1, Stop: loadstone.End})), "a.weight"), []float32{4, 5, 6})
	rule := loadstone.ShardRule{Glob: "*weight", Axis: 1, Segments: []loadstone.Segment{{Length: 1, Heads: 1}, {Length: 2}}}
	equal(t, load(must(c.Shard(1, 2, rule)), "a.weight"), []float32{1, 3, 4, 6})
	equal(t, must(must(c.Cast(loadstone.F16)).Info("a.bias")).DType, loadstone.F16)
	equal(t, must(must(c.CastMatching(loadstone.F16, "*weight")).Info("a.bias")).DType, loadstone.BF16)
	is(t, errorOf(c.MergeLoRA(t.Context(), filepath.Join(t.TempDir(), "none"), 0, nil)), fs.ErrNotExist)

	parts := loadstone.TensorMap{"x": must(loadstone.NewTensor([]int8{1}, 1)), "y": must(loadstone.NewTensor([]int8{2, 3}, 2))}
	both := must(loadstone.OpenTensors(parts))
	defer both.Close()
	parts.Close()
	equal(t, load(must(both.Concat("yx", 0, "y", "x")), "yx"), []float32{2, 3, 1})

	model, up := must(loadstone.Open(t.Context(), tinyModel, nil)), "model.layers.0.mlp.up_proj.weight"
	equal(t, must(must(model.ShardTensorParallel(t.Context(), 0, 2)).Info(up)).Shape, []int{32, 32})
	quantized := must(model.Quantize("Q8_0", nil))
	equal(t, must(quantized.Info(up)).DType, loadstone.Q8_0)
	equal(t, must(must(quantized.Dequantize(nil)).Info(up)).DType, loadstone.F32)
}

type readerFunc func(out []byte, offset int64) (int, error)

func (f readerFunc) ReadAt(out []byte, offset int64) (int, error) { return f(out, offset) }

func TestReaderGivesItsOwnErrorBack(t *testing.T) {
	leavesNothing(t)
	file, mine := must(os.ReadFile(zeros(t, 8, 1<<20))), &fs.PathError{Op: "read", Err: errors.New("mine")}
	for _, test := range []struct {
		read readerFunc
		want error
	}{
		{func([]byte, int64) (int, error) { return 0, mine }, mine},
		{func([]byte, int64) (int, error) { panic(mine) }, mine},
		{func([]byte, int64) (int, error) { panic("text") }, loadstone.ErrIO},
		{func(out []byte, _ int64) (int, error) { return len(out) - 1, io.EOF }, io.ErrUnexpectedEOF},
	} {
		is(t, errorOf(loadstone.OpenReaderAt(t.Context(), test.read, 100, nil)), test.want, loadstone.ErrIO)

		read := readerFunc(bytes.NewReader(file).ReadAt)
		c := must(loadstone.OpenReaderAt(t.Context(), &read, int64(len(file)), nil))
		read = test.read
		is(t, errorOf(must(c.Filter("007")).LoadAll(t.Context(), nil)), test.want)
		is(t, errorOf(must(c.Scope(nil)).Get(t.Context(), "007")), test.want)
		is(t, c.Save(t.Context(), filepath.Join(t.TempDir(), "out.safetensors"), nil), test.want)
		var last error
		for item, err := range c.Stream(t.Context(), nil) {
			item.Tensor.Close()
			last = err
		}
		is(t, last, test.want)
	}

	c := must(loadstone.OpenReaderAt(t.Context(), bytes.NewReader(sample), int64(len(sample)), nil))
	equal(t, consume(c.Load(t.Context(), "a.bias", nil)), []float32{1, -2})
}

func TestCallsThatFailAtOnceGetTheirOwnErrors(t *testing.T) {
	file, names := must(os.ReadFile(zeros(t, 2, 1<<20))), []string{"000", "001"}
	failures := []error{errors.New("first"), errors.New("second")}
	read := readerFunc(bytes.NewReader(file).ReadAt)
	c := must(loadstone.OpenReaderAt(t.Context(), &read, int64(len(file)), nil))
	read = func(_ []byte, offset int64) (int, error) { return 0, failures[offset>>20] }
	var group sync.WaitGroup
	for i, name := range names {
		group.Add(1)
		go func() {
			defer group.Done()
			for range 100 {
				if _, err := c.Load(t.Context(), name, nil); !errors.Is(err, failures[i]) {
					t.Errorf("%s: %v", name, err)
				}
			}
		}()
	}
	group.Wait()
}

func TestTensorsIsLazyAndCanBeLeft(t *testing.T) {
	leavesNothing(t)
	c := must(loadstone.Open(t.Context(), zeros(t, 200, 1<<20), nil))
	loadstone.ResetPeak()
	all := c.Stream(t.Context(), nil)
	equal(t, loadstone.Memory().Peak, 0)
	for item, err := range all {
		is(t, err)
		equal(t, item.Name, "000")
		item.Tensor.Close()
		equal(t, inUse() > 0, true)
		break
	}
	equal(t, inUse(), 0)

	count := 0
	for item, err := range all {
		is(t, err)
		c.Close()
		item.Tensor.Close()
		count++
	}
	equal(t, count, 200)
	equal(t, loadstone.Memory().Peak < 100<<20, true)
	var last error
	for _, last = range all {
	}
	is(t, last, fs.ErrClosed)
}

func TestCancellingAndPanickingCallbacks(t *testing.T) {
	leavesNothing(t)
	c, out := must(loadstone.Open(t.Context(), zeros(t, 2, 16<<20), nil)), filepath.Join(t.TempDir(), "out.safetensors")
	defer c.Close()
	for _, work := range []func(context.Context, *loadstone.LoadOptions) error{
		func(ctx context.Context, o *loadstone.LoadOptions) error { return errorOf(c.Load(ctx, "000", o)) },
		func(ctx context.Context, o *loadstone.LoadOptions) error { return errorOf(c.LoadAll(ctx, o)) },
		func(ctx context.Context, o *loadstone.LoadOptions) error {
			return errorOf(must(c.Scope(o)).Get(ctx, "000"))
		},
		func(ctx context.Context, o *loadstone.LoadOptions) error {
			return c.Save(ctx, out, &loadstone.SaveOptions{Progress: o.Progress})
		},
		func(ctx context.Context, o *loadstone.LoadOptions) (err error) {
			for _, err = range c.Stream(ctx, o) {
			}
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		is(t, work(ctx, &loadstone.LoadOptions{Progress: func(_, _ int64) { cancel() }}),
			context.Canceled, loadstone.ErrCancelled)
		is(t, work(ctx, &loadstone.LoadOptions{}), context.Canceled)
		equal(t, panicOf(func() { work(t.Context(), &loadstone.LoadOptions{Progress: func(_, _ int64) { panic("mine") }}) }),
			any("mine"))
		equal(t, inUse(), 0)
	}
	is(t, errorOf(os.Stat(out)), fs.ErrNotExist)
}

func TestWarningsAndProgress(t *testing.T) {
	leavesNothing(t)
	large := loadstone.TensorMap{"large": must(loadstone.NewTensor([]float32{1e30}, 1))}
	defer large.Close()
	c := must(loadstone.OpenTensors(large))
	defer c.Close()
	var heard []loadstone.Warning
	var last [2]int64
	must(c.LoadAll(t.Context(), &loadstone.LoadOptions{DType: loadstone.F16,
		Progress:  func(done, total int64) { last = [2]int64{done, total} },
		OnWarning: func(w loadstone.Warning) { heard = append(heard, w) }})).Close()
	equal(t, last, [2]int64{2, 2})
	equal(t, heard[0].Code, loadstone.WarningOverflow)
	equal(t, must(c.Warnings()), heard)
}

func TestSave(t *testing.T) {
	c, path := openSample(t), filepath.Join(t.TempDir(), "out.safetensors")
	tensors := loadstone.TensorMap{"w": must(loadstone.NewTensor([]int16{1, -2}, 2, 1))}
	defer tensors.Close()
	is(t, loadstone.Save(t.Context(), path, tensors, nil))
	file := must(os.ReadFile(path))
	equal(t, bytes.Contains(file, []byte(`"w":{"dtype":"I16","shape":[2,1],"data_offsets":[0,4]}`)), true)
	equal(t, file[len(file)-4:], []byte{1, 0, 0xFE, 0xFF})
	equal(t, consume(loadstone.Load(t.Context(), path, "w", nil)), []float32{1, -2})

	is(t, c.Save(t.Context(), path, &loadstone.SaveOptions{NoOverwrite: true}), fs.ErrExist)
	is(t, c.Save(t.Context(), path, &loadstone.SaveOptions{SetMetadata: map[string]string{"new": "y"}, DropMetadata: []string{"old"}}))
	equal(t, must(must(loadstone.Open(t.Context(), path, nil)).Metadata()), map[string]any{"by": "hand", "new": "y"})
	is(t, loadstone.Save(t.Context(), path, loadstone.TensorMap{"w": nil}, nil), fs.ErrClosed)
}
