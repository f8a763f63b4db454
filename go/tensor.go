package loadstone

// #include "bridge.h"
import "C"

import (
	"iter"
	"runtime"
	"slices"
	"sync"
	"unsafe"
)

type tensorHandle = *C.loadstone_tensor

// A Tensor is a dtype, a shape and strides over native memory. The methods that return no error
// describe it even after Close.
type Tensor struct {
	ref            *ref
	dtype          DType
	shape, strides []int
	isContiguous   bool
}

func layoutOf(handle tensorHandle) *C.loadstone_layout {
	layout := &C.loadstone_layout{size: C.sizeof_loadstone_layout}
	C.loadstone_tensor_layout(handle, layout, nil) // It fails only for a wrong size.
	return layout
}

func memoryOf(k *call, handle tensorHandle) []byte {
	layout := layoutOf(handle)
	if layout.is_contiguous == 0 {
		k.fail(invalid("the tensor is not contiguous; Copy makes one that is"))
	}
	return unsafe.Slice((*byte)(layout.data), layout.bytes)
}

func adopt(handle tensorHandle) *Tensor {
	layout := layoutOf(handle)
	t := &Tensor{nil, DType(layout.dtype), goInts(layout.shape, layout.rank),
		goInts(layout.strides, layout.rank), layout.is_contiguous != 0}
	t.ref = newRef(handle, func() { C.loadstone_tensor_release(handle) })
	return t
}

func newTensor(create func(k *call, out *tensorHandle) C.loadstone_status) (*Tensor, error) {
	var handle tensorHandle
	defer func() { C.loadstone_tensor_release(handle) }() // If a failure or a panic came after it.
	if err := do(func(k *call) { k.check(create(k, &handle)) }); err != nil {
		return nil, err
	}
	t := adopt(handle)
	handle = nil
	return t, nil
}

// NewTensor copies row-major values into a tensor of this shape. With no shape it is a scalar.
func NewTensor[T Element](values []T, shape ...int) (*Tensor, error) {
	first := (*byte)(unsafe.Pointer(unsafe.SliceData(values)))
	return NewTensorFromBytes(dtypeOf[T](), unsafe.Slice(first, len(values)*int(unsafe.Sizeof(values[0]))), shape...)
}

// NewTensorFromBytes is [NewTensor] for any dtype, from its little-endian bytes.
func NewTensorFromBytes(dtype DType, data []byte, shape ...int) (*Tensor, error) {
	return newTensor(func(k *call, out *tensorHandle) C.loadstone_status {
		makeRoom(0)
		k.check(C.loadstone_tensor_empty(C.loadstone_dtype(dtype), cInts(shape), C.int32_t(len(shape)),
			C.loadstone_device{}, out, k.error))
		memory := memoryOf(k, *out)
		if len(memory) != len(data) {
			k.fail(invalid("%v of shape %v takes %d bytes, and %d were given", dtype, shape, len(memory), len(data)))
		}
		copy(memory, data)
		return C.LOADSTONE_OK
	})
}

func (t *Tensor) in(k *call) tensorHandle { return k.use(orZero(t).ref, "tensor").(tensorHandle) }

// Close frees the memory, unless another tensor shares it.
func (t *Tensor) Close() error {
	orZero(t).ref.close()
	return nil
}

// DType is the type of the values.
func (t *Tensor) DType() DType { return orZero(t).dtype }

// Shape gives the length of each axis, outermost first.
func (t *Tensor) Shape() []int { return slices.Clone(orZero(t).shape) }

// Strides gives the distance between neighbours on each axis, in elements.
func (t *Tensor) Strides() []int { return slices.Clone(orZero(t).strides) }

// IsContiguous tells whether the values lie in row-major order with no gaps.
func (t *Tensor) IsContiguous() bool { return orZero(t).isContiguous }

// Slice cuts it to one range for each leading axis. The result shares the memory.
func (t *Tensor) Slice(ranges ...Range) (*Tensor, error) {
	return newTensor(func(k *call, out *tensorHandle) C.loadstone_status {
		return C.loadstone_tensor_slice(t.in(k), cRanges(k, ranges), sizeOf(ranges), out, k.error)
	})
}

// Transpose swaps two axes; negative ones count from the end. The result shares the memory.
func (t *Tensor) Transpose(axisA, axisB int) (*Tensor, error) {
	return newTensor(func(k *call, out *tensorHandle) C.loadstone_status {
		return C.loadstone_tensor_transpose(t.in(k), k.int("an axis", axisA), k.int("an axis", axisB), out, k.error)
	})
}

// Copy makes a contiguous copy in dtype, or with 0 in its own.
func (t *Tensor) Copy(dtype DType) (*Tensor, error) {
	return newTensor(func(k *call, out *tensorHandle) C.loadstone_status {
		makeRoom(0)
		return C.loadstone_tensor_copy(t.in(k), C.loadstone_dtype(dtype), C.loadstone_device{}, out, k.error)
	})
}

// Bytes copies the values' bytes into Go's memory, in row-major order, over any strides.
func (t *Tensor) Bytes() ([]byte, error) {
	if !t.IsContiguous() {
		contiguous, err := t.Copy(0)
		if err != nil {
			return nil, err
		}
		defer contiguous.Close()
		t = contiguous
	}
	return get(func(k *call) []byte { return append([]byte{}, memoryOf(k, t.in(k))...) })
}

// WithBytes calls use on the memory of a contiguous tensor itself, and returns its error. Nothing
// frees that memory during the call, not even Close. Do not write to it, or keep it afterwards.
func (t *Tensor) WithBytes(use func(data []byte) error) error {
	return do(func(k *call) {
		if err := use(memoryOf(k, t.in(k))); err != nil {
			k.fail(err)
		}
	})
}

const (
	largestBlock = 256 // Every dtype's block divides it.
	valuesBatch  = 64 * largestBlock
)

// Values gives the values in row-major order, over any strides and in any real dtype. Whatever can
// go wrong with the tensor is found here, so a loop always sees every value.
//
// The sequence keeps the memory until its first loop ends or is left, even if the tensor is closed
// before or during that. It can be looped over again while the tensor is open. To begin another loop
// after Close, when the memory has gone, panics: a sequence has no way to return the error.
func (t *Tensor) Values() (iter.Seq[float32], error) {
	r := orZero(t).ref
	handle, isOpen := r.acquire().(tensorHandle)
	if !isOpen {
		return nil, closed("tensor")
	}
	count := 1
	for _, length := range t.shape {
		count *= length
	}
	if err := readFloats(handle, 0, make([]float32, min(count, largestBlock))); err != nil {
		r.done()
		return nil, err
	}

	// The first loop takes this use of r over. If there is no loop, the collector ends it.
	first := &struct {
		once    sync.Once
		cleanup runtime.Cleanup
	}{}
	first.cleanup = runtime.AddCleanup(first, (*ref).done, r)
	return func(yield func(float32) bool) {
		isFirst := false
		first.once.Do(func() {
			isFirst = true
			first.cleanup.Stop()
		})
		runtime.KeepAlive(first)
		if !isFirst && r.acquire() == nil {
			panic(closed("tensor"))
		}
		defer r.done()
		batch := make([]float32, min(count, valuesBatch))
		for at := 0; at < count; at += len(batch) {
			batch = batch[:min(len(batch), count-at)]
			if err := readFloats(handle, at, batch); err != nil {
				panic(err) // The system refused a few bytes of memory, which Go cannot survive either.
			}
			for _, value := range batch {
				if !yield(value) {
					return
				}
			}
		}
	}, nil
}

func readFloats(handle tensorHandle, first int, out []float32) error {
	return do(func(k *call) {
		k.check(C.loadstone_tensor_read_floats(handle, C.int64_t(first), sizeOf(out),
			(*C.float)(unsafe.SliceData(out)), k.error))
	})
}
