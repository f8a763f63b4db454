package loadstone

// #include "bridge.h"
import "C"

import (
	"context"
	"fmt"
)

type checkpointHandle = *C.loadstone_checkpoint

// A Checkpoint is a set of named tensors that have not been read, with their metadata.
type Checkpoint struct {
	ref    *ref
	reads  *readFailures
	format string
}

func newCheckpoint(open func(k *call, out *checkpointHandle) C.loadstone_status) (*Checkpoint, error) {
	return get(func(k *call) *Checkpoint {
		var handle checkpointHandle
		k.check(open(k, &handle))
		format := C.GoString(C.loadstone_checkpoint_format(handle))
		return &Checkpoint{newRef(handle, func() { C.loadstone_checkpoint_release(handle) }), k.reads, format}
	})
}

func (c *Checkpoint) in(k *call) checkpointHandle {
	k.reads = orZero(c).reads
	return k.use(orZero(c).ref, "checkpoint").(checkpointHandle)
}

// Close lets go of the files. Views, scopes, tensors and loops that have begun stay valid.
func (c *Checkpoint) Close() error {
	orZero(c).ref.close()
	return nil
}

// Format is "safetensors", "gguf", "pytorch", "npy", "npz", "onnx", "memory" or "mixed".
func (c *Checkpoint) Format() string { return orZero(c).format }

// TensorInfo describes a tensor of a checkpoint.
type TensorInfo struct {
	Name         string
	DType        DType
	Shape        []int // Outermost first.
	Bytes        int64
	Quantization string // The scheme, for a weight with scales beside it, or one of those.
}

func goInfo(info *C.loadstone_tensor_info) TensorInfo {
	return TensorInfo{goText(info.name), DType(info.dtype), goInts(info.shape, info.rank),
		int64(info.bytes), goText(info.quantization)}
}

func eachInfo(k *call, handle checkpointHandle, visit func(*C.loadstone_tensor_info)) {
	info := C.loadstone_tensor_info{size: C.sizeof_loadstone_tensor_info}
	for i := range C.loadstone_checkpoint_size(handle) {
		k.check(C.loadstone_checkpoint_info_at(handle, i, &info, k.error))
		visit(&info)
	}
}

// Infos describes every tensor, in the checkpoint's order.
func (c *Checkpoint) Infos() ([]TensorInfo, error) {
	return get(func(k *call) (infos []TensorInfo) {
		eachInfo(k, c.in(k), func(info *C.loadstone_tensor_info) { infos = append(infos, goInfo(info)) })
		return infos
	})
}

// Info describes one tensor, or gives [ErrTensorNotFound].
func (c *Checkpoint) Info(name string) (TensorInfo, error) {
	return get(func(k *call) TensorInfo {
		info := C.loadstone_tensor_info{size: C.sizeof_loadstone_tensor_info}
		k.check(C.loadstone_checkpoint_info(c.in(k), k.text(name), &info, k.error))
		return goInfo(&info)
	})
}

// Metadata gives each value as a string, a bool, a number of the width that the file has (uint8 to
// int64, float32 or float64), or a []any of those.
func (c *Checkpoint) Metadata() (map[string]any, error) {
	return get(func(k *call) map[string]any {
		handle, metadata := c.in(k), map[string]any{}
		for i := range C.loadstone_checkpoint_metadata_size(handle) {
			var key C.loadstone_text
			var value *C.loadstone_value
			k.check(C.loadstone_checkpoint_metadata_at(handle, i, &key, &value, k.error))
			metadata[goText(key)] = goValue(k, value)
		}
		return metadata
	})
}

func goValue(k *call, value *C.loadstone_value) any {
	info := C.loadstone_value_info{size: C.sizeof_loadstone_value_info}
	k.check(C.loadstone_value_describe(value, &info, k.error))
	switch info.kind {
	case C.LOADSTONE_VALUE_TEXT:
		return goText(info.text)
	case C.LOADSTONE_VALUE_LIST:
		list := make([]any, info.items)
		for i := range info.items {
			list[i] = goValue(k, C.loadstone_value_item(value, i))
		}
		return list
	}
	switch DType(info.dtype) {
	case Bool:
		return info.as_unsigned != 0
	case U8:
		return uint8(info.as_unsigned)
	case U16:
		return uint16(info.as_unsigned)
	case U32:
		return uint32(info.as_unsigned)
	case U64:
		return uint64(info.as_unsigned)
	case I8:
		return int8(info.as_signed)
	case I16:
		return int16(info.as_signed)
	case I32:
		return int32(info.as_signed)
	case I64:
		return int64(info.as_signed)
	case F32:
		return float32(info.as_float)
	case F64:
		return float64(info.as_float)
	}
	k.fail(&Error{Code: ErrUnsupported, Message: "the metadata has a kind of value that is newer than this package"})
	return nil
}

// Warnings gives those from opening, and from every view and load so far.
func (c *Checkpoint) Warnings() ([]Warning, error) {
	return get(func(k *call) (warnings []Warning) {
		k.listen(context.Background(), hooks{warning: func(w Warning) { warnings = append(warnings, w) }})
		k.check(C.loadstone_checkpoint_warnings(c.in(k), C.loadstone_warning_fn(C.loadstone_go_warning), nil, k.error))
		return warnings
	})
}

// SideFile reads a file of the model folder, such as "config.json", or gives [ErrFileNotFound].
func (c *Checkpoint) SideFile(ctx context.Context, name string) ([]byte, error) {
	return get(func(k *call) []byte {
		k.listen(ctx, hooks{})
		var file tensorHandle
		k.check(C.loadstone_checkpoint_side_file(c.in(k), k.text(name), &file, k.error))
		if file == nil {
			k.fail(&Error{Code: ErrFileNotFound, Message: fmt.Sprintf("the checkpoint has no file %q", name)})
		}
		defer C.loadstone_tensor_release(file)
		return append([]byte{}, memoryOf(k, file)...)
	})
}
