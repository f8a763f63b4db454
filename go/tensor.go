package loadstone

// #include "bridge.h"
import "C"

import (
	"iter"
	"slices"
	"sync/atomic"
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

const valuesBatch = 64 * 256 // Every dtype's block divides it.

// Values gives the values in row-major order, over any strides and in any real dtype. As with a
// bufio.Scanner, call failure after the loop: it gives what kept a loop from seeing every value.
//
// The sequence keeps the memory only during a loop, which a Close meanwhile does not disturb.
func (t *Tensor) Values() (values iter.Seq[float32], failure func() error) {
	r, count := orZero(t).ref, 1
	for _, length := range orZero(t).shape {
		count *= length
	}
	var first atomic.Pointer[error]
	values = func(yield func(float32) bool) {
		if err := yieldFloats(r, count, yield); err != nil {
			first.CompareAndSwap(nil, &err)
		}
	}
	return values, func() error { return *orZero(first.Load()) }
}

func yieldFloats(r *ref, count int, yield func(float32) bool) error {
	handle, isOpen := r.acquire().(tensorHandle)
	if !isOpen {
		return closed("tensor")
	}
	defer r.done()
	batch := make([]float32, min(count, valuesBatch))
	for at := 0; at < count; at += len(batch) {
		batch = batch[:min(len(batch), count-at)]
		if err := readFloats(handle, at, batch); err != nil {
			return err
		}
		for _, value := range batch {
			if !yield(value) {
				return nil
			}
		}
	}
	return nil
}

func readFloats(handle tensorHandle, first int, out []float32) error {
	return do(func(k *call) {
		k.check(C.loadstone_tensor_read_floats(handle, C.int64_t(first), sizeOf(out),
			(*C.float)(unsafe.SliceData(out)), k.error))
	})
}
