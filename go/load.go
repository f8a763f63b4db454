package loadstone

// #include "bridge.h"
import "C"

import (
	"context"
	"iter"
)

// An IOMode is how a file's bytes reach memory.
type IOMode int32

const (
	IOAuto   IOMode = C.LOADSTONE_IO_AUTO   // IORead, but IODirect where filling the page cache would slow the load, or not fit.
	IORead   IOMode = C.LOADSTONE_IO_READ   // Into memory of its own.
	IODirect IOMode = C.LOADSTONE_IO_DIRECT // The same, around the page cache.
	IOMap    IOMode = C.LOADSTONE_IO_MAP    // No copy. Truncating a mapped file raises SIGBUS.
)

// LoadOptions say how to load tensors. The functions run on the goroutine that loads.
type LoadOptions struct {
	DType       DType // As Checkpoint.Cast.
	IO          IOMode
	Threads     int                     // By default, from the CPUs that the process may use.
	MemoryLimit int64                   // A load that needs more bytes is refused.
	Progress    func(done, total int64) // In bytes, every few megabytes.
	OnWarning   func(Warning)
}

func (o *LoadOptions) hooks() hooks { return hooks{orZero(o).Progress, orZero(o).OnWarning} }

func (o *LoadOptions) in(k *call) *C.loadstone_load_options {
	o = orZero(o)
	return &C.loadstone_load_options{
		size:         C.sizeof_loadstone_load_options,
		dtype:        C.loadstone_dtype(o.DType),
		io:           C.int32_t(o.IO),
		threads:      k.count("Threads", int64(o.Threads)),
		memory_limit: k.count("MemoryLimit", o.MemoryLimit),
		progress:     C.loadstone_progress_fn(C.loadstone_go_progress),
		on_warning:   C.loadstone_warning_fn(C.loadstone_go_warning),
	}
}

// A TensorMap has tensors by their names.
type TensorMap map[string]*Tensor

// Close closes each tensor.
func (m TensorMap) Close() error {
	for _, tensor := range m {
		tensor.Close()
	}
	return nil
}

// A NamedTensor is an item of [Checkpoint.Stream].
type NamedTensor struct {
	Name   string
	Tensor *Tensor
}

// Load loads one tensor. Here the options' DType converts integers and booleans too.
func (c *Checkpoint) Load(ctx context.Context, name string, options *LoadOptions) (*Tensor, error) {
	return newTensor(func(k *call, out *tensorHandle) C.loadstone_status {
		k.listen(ctx, options.hooks())
		makeRoom(0)
		return C.loadstone_load(c.in(k), k.text(name), options.in(k), out, k.error)
	})
}

// LoadAll loads every tensor, in one parallel pass.
func (c *Checkpoint) LoadAll(ctx context.Context, options *LoadOptions) (TensorMap, error) {
	return newTensorMap(func(k *call, out *iteratorHandle) C.loadstone_status {
		k.listen(ctx, options.hooks())
		return C.loadstone_load_all(c.withRoom(k), options.in(k), out, k.error)
	})
}

// withRoom is in, for a call that loads the whole checkpoint.
func (c *Checkpoint) withRoom(k *call) checkpointHandle {
	handle := c.in(k)
	var bytes int64
	eachInfo(k, handle, func(info *C.loadstone_tensor_info) { bytes += int64(info.bytes) })
	makeRoom(bytes)
	return handle
}

// Stream loads the tensors in order as the loop advances, a little ahead of it. Each is the
// caller's to close. A failure is the last item, and has no tensor. Leaving the loop early frees
// what was read ahead. Each loop starts anew.
func (c *Checkpoint) Stream(ctx context.Context, options *LoadOptions) iter.Seq2[NamedTensor, error] {
	given := *orZero(options)
	return func(yield func(NamedTensor, error) bool) {
		var iterator iteratorHandle
		defer func() { C.loadstone_iterator_release(iterator) }()
		err := do(func(k *call) {
			k.listen(ctx, given.hooks())
			k.check(C.loadstone_stream(c.in(k), given.in(k), &iterator, k.error))
		})
		for err == nil {
			var item NamedTensor
			item, err = get(func(k *call) NamedTensor {
				k.reads = c.reads
				k.listen(ctx, given.hooks())
				makeRoom(0)
				return next(k, iterator)
			})
			if err == nil && (item.Tensor == nil || !yield(item, nil)) {
				return
			}
		}
		yield(NamedTensor{}, err)
	}
}

type iteratorHandle = *C.loadstone_iterator

// next gives no tensor at the end.
func next(k *call, iterator iteratorHandle) NamedTensor {
	var name C.loadstone_text
	var tensor tensorHandle
	k.check(C.loadstone_iterator_next(iterator, &name, &tensor, k.error))
	if tensor == nil {
		return NamedTensor{}
	}
	return NamedTensor{goText(name), adopt(tensor)}
}

func newTensorMap(start func(k *call, out *iteratorHandle) C.loadstone_status) (TensorMap, error) {
	tensors := TensorMap{}
	err := do(func(k *call) {
		var iterator iteratorHandle
		defer func() { C.loadstone_iterator_release(iterator) }()
		k.check(start(k, &iterator))
		for item := next(k, iterator); item.Tensor != nil; item = next(k, iterator) {
			tensors[item.Name] = item.Tensor
		}
	})
	if err != nil {
		tensors.Close()
		return nil, err
	}
	return tensors, nil
}
