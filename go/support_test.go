package loadstone_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"loadstone"
)

const tinyModel = "../examples/tiny-model"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

// is checks that err matches every target, or with none that it is nil.
func is(t *testing.T, err error, targets ...error) {
	t.Helper()
	if len(targets) == 0 && err != nil {
		t.Fatal(err)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got the error %v, want one that is %v", err, target)
		}
	}
}

func panicOf(work func()) (value any) {
	defer func() { value = recover() }()
	work()
	return nil
}

func inUse() int64 {
	stats := loadstone.Memory()
	return stats.Active + stats.Mapped
}

// leavesNothing checks that the counters are at zero before and after the test.
func leavesNothing(t *testing.T) {
	t.Helper()
	equal(t, inUse(), 0)
	t.Cleanup(func() { equal(t, inUse(), 0) })
}

// consume closes the tensor, and gives its values.
func consume(tensor *loadstone.Tensor, err error) []float32 {
	defer must(tensor, err).Close()
	return must(collect(tensor))
}

func collect(tensor *loadstone.Tensor) ([]float32, error) {
	values, failure := tensor.Values()
	all := slices.Collect(values)
	return all, failure()
}

func little(values ...any) (data []byte) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			data = append(little(data, uint64(len(text))), text...)
		} else {
			data = must(binary.Append(data, binary.LittleEndian, value))
		}
	}
	return data
}

func write(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	is(t, os.WriteFile(path, data, 0o600))
	return path
}

// sample has a.bias = [1, -2] in BF16, a.weight = [[1, 2, 3], [4, 5, 6]], and steps = 7.
var sample = little(`{"__metadata__":{"by":"hand","old":"x"},`+
	`"steps":{"dtype":"I64","shape":[],"data_offsets":[0,8]},`+
	`"a.weight":{"dtype":"F32","shape":[2,3],"data_offsets":[8,32]},`+
	`"a.bias":{"dtype":"BF16","shape":[2],"data_offsets":[32,36]}}`,
	int64(7), []float32{1, 2, 3, 4, 5, 6}, []uint16{0x3F80, 0xC000})

func openSample(t *testing.T) *loadstone.Checkpoint {
	leavesNothing(t)
	checkpoint := must(loadstone.OpenBytes(slices.Clone(sample), nil))
	t.Cleanup(func() { checkpoint.Close() })
	return checkpoint
}

// zeros writes a sparse file of U8 tensors named 000, 001 and so on.
func zeros(t *testing.T, count, bytes int) string {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = fmt.Sprintf(`"%03d":{"dtype":"U8","shape":[%d],"data_offsets":[%d,%d]}`,
			i, bytes, i*bytes, (i+1)*bytes)
	}
	header := little("{" + strings.Join(entries, ",") + "}")
	path := write(t, "zeros.safetensors", header)
	is(t, os.Truncate(path, int64(len(header)+count*bytes)))
	return path
}
