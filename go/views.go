package loadstone

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"math"
)

// A view is a new checkpoint that leaves its work until it is loaded. Making one reads only what it
// must know first, such as a config. It is closed on its own. In a glob, * matches dots too. For
// Slice, Transpose and CastMatching, a glob that matches nothing is an error.

// A Range is Python's start:stop:step: a negative bound counts from the end, and one past an end is
// clamped. A Step of 0 is 1. The whole axis is Range{Stop: End}.
type Range struct{ Start, Stop, Step int }

// End is the Stop of a [Range] that runs to the end of its axis.
const End = math.MaxInt

func cRanges(k *call, ranges []Range) *C.loadstone_range {
	return pinned(k, each(ranges, func(r Range) C.loadstone_range {
		return C.loadstone_range{start: C.int64_t(r.Start), stop: C.int64_t(r.Stop), step: C.int64_t(cmp.Or(r.Step, 1))}
	}))
}

// Filter is a view of the tensors that match a glob.
func (c *Checkpoint) Filter(globs ...string) (*Checkpoint, error) { return c.filter(globs, 0) }

// Exclude is a view of the tensors that match none of the globs.
func (c *Checkpoint) Exclude(globs ...string) (*Checkpoint, error) { return c.filter(globs, 1) }

func (c *Checkpoint) filter(globs []string, exclude C.int32_t) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_filter(c.in(k), pinned(k, k.texts(globs)), sizeOf(globs), exclude, out, k.error)
	})
}

// Rename is a view with every match of an RE2 pattern replaced. \1 to \9 stand for its groups.
func (c *Checkpoint) Rename(pattern, replacement string) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_rename(c.in(k), k.text(pattern), k.text(replacement), out, k.error)
	})
}

// Slice is a view with the tensors that match cut to one range for each leading axis.
func (c *Checkpoint) Slice(glob string, ranges ...Range) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_slice(c.in(k), k.text(glob), cRanges(k, ranges), sizeOf(ranges), out, k.error)
	})
}

// Transpose is a view with two axes swapped in the tensors that match.
func (c *Checkpoint) Transpose(glob string, axisA, axisB int) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_transpose(c.in(k), k.text(glob), k.int("an axis", axisA), k.int("an axis", axisB), out, k.error)
	})
}

// Concat is a view with the parts joined along an axis, under a new name.
func (c *Checkpoint) Concat(name string, axis int, parts ...string) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_concat(c.in(k), k.text(name), pinned(k, k.texts(parts)), sizeOf(parts),
			k.int("the axis", axis), out, k.error)
	})
}

// A ShardRule splits the tensors that match among the ranks, along an axis.
type ShardRule struct {
	Glob     string
	Axis     int
	Segments []Segment // The parts of a fused tensor, which are each split.
}

// A Segment is a stretch of an axis, and the number of heads in it, which are never cut.
type Segment struct{ Length, Heads int }

// Shard is a view of one rank's part, by one rule or more. Tensors that no rule matches stay whole.
func (c *Checkpoint) Shard(rank, worldSize int, rules ...ShardRule) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		given := each(rules, func(rule ShardRule) C.loadstone_shard_rule {
			segments := each(rule.Segments, func(s Segment) C.loadstone_segment {
				return C.loadstone_segment{length: C.int64_t(s.Length), heads: C.int64_t(s.Heads)}
			})
			return C.loadstone_shard_rule{size: C.sizeof_loadstone_shard_rule, glob: k.text(rule.Glob),
				axis: C.int32_t(k.int("an axis", rule.Axis)), segments: pinned(k, segments), segment_count: sizeOf(segments)}
		})
		return C.loadstone_shard(c.in(k), k.int("the rank", rank), k.int("the world's size", worldSize),
			pinned(k, given), sizeOf(given), out, k.error)
	})
}

// ShardTensorParallel is [Checkpoint.Shard] by a known model's own rules.
func (c *Checkpoint) ShardTensorParallel(ctx context.Context, rank, worldSize int) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		k.listen(ctx, hooks{})
		return C.loadstone_shard_tensor_parallel(c.in(k), k.int("the rank", rank),
			k.int("the world's size", worldSize), out, k.error)
	})
}

// Cast is a view with the floating-point tensors converted, and the quantised ones decoded.
func (c *Checkpoint) Cast(dtype DType) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_cast(c.in(k), C.loadstone_dtype(dtype), nil, out, k.error)
	})
}

// CastMatching is [Checkpoint.Cast] for only the tensors that match.
func (c *Checkpoint) CastMatching(dtype DType, glob string) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_cast(c.in(k), C.loadstone_dtype(dtype), k.text(glob), out, k.error)
	})
}

// DequantizeOptions say how to decode.
type DequantizeOptions struct {
	DType     DType    // By default F32.
	Keep      []string // Globs for the weights that stay as they are.
	GroupSize int      // How many of MLX's values share a scale, where no config says.
}

// Dequantize is a view with the quantised weights decoded.
func (c *Checkpoint) Dequantize(options *DequantizeOptions) (*Checkpoint, error) {
	o := orZero(options)
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_dequantize(c.in(k), &C.loadstone_dequantize_options{
			size:       C.sizeof_loadstone_dequantize_options,
			dtype:      C.loadstone_dtype(o.DType),
			keep:       pinned(k, k.texts(o.Keep)),
			keep_count: sizeOf(o.Keep),
			group_size: C.int64_t(o.GroupSize),
		}, out, k.error)
	})
}

// A TensorTypeRule gives the matrices that a glob picks one of ggml's types, such as "Q6_K".
type TensorTypeRule struct {
	Glob, Type string
}

func globsAndTypes(rules []TensorTypeRule) (globs, types []string) {
	for _, rule := range rules {
		globs, types = append(globs, rule.Glob), append(types, rule.Type)
	}
	return globs, types
}

// QuantizeOptions say how to encode.
type QuantizeOptions struct {
	Keep       []string         // Globs for the weights that stay as they are.
	GroupSize  int              // 32, 64 or 128. By default 64 for MLX, and 128 for "w4a16".
	IMatrix    string           // The path or URL of an importance matrix from llama-imatrix.
	TensorType []TensorTypeRule // The first that matches a matrix wins.
	Size       int64            // With the type "": the most bytes that all the tensors may take.
}

// Quantize is a view with the weights encoded as "Q8_0", "Q4_K_M", "mlx-4" or the like.
func (c *Checkpoint) Quantize(scheme string, options *QuantizeOptions) (*Checkpoint, error) {
	o := orZero(options)
	globs, types := globsAndTypes(o.TensorType)
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_quantize(c.in(k), k.text(scheme), &C.loadstone_quantize_options{
			size:              C.sizeof_loadstone_quantize_options,
			keep:              pinned(k, k.texts(o.Keep)),
			keep_count:        sizeOf(o.Keep),
			group_size:        C.int64_t(o.GroupSize),
			imatrix:           k.textOrNull(o.IMatrix),
			tensor_type_globs: pinned(k, k.texts(globs)),
			tensor_type_names: pinned(k, k.texts(types)),
			tensor_type_count: sizeOf(globs),
			size_bytes:        k.count("Size", o.Size),
		}, out, k.error)
	})
}

// MergeLoRA is a view with an adapter added into the weights, in dtype, or with 0 in their own.
// The options are for opening the adapter.
func (c *Checkpoint) MergeLoRA(ctx context.Context, adapterPath string, dtype DType, options *OpenOptions) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_merge_lora(c.in(k), k.text(adapterPath), C.loadstone_dtype(dtype),
			options.in(ctx, k), out, k.error)
	})
}

// ToGGUF is a view of a model folder with llama.cpp's names, layouts and metadata.
func (c *Checkpoint) ToGGUF(ctx context.Context) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		k.listen(ctx, hooks{})
		return C.loadstone_to_gguf(c.in(k), out, k.error)
	})
}

// FromGGUF is the reverse of [Checkpoint.ToGGUF].
func (c *Checkpoint) FromGGUF(ctx context.Context) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		k.listen(ctx, hooks{})
		return C.loadstone_from_gguf(c.in(k), out, k.error)
	})
}
