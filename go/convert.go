package loadstone

// #include "bridge.h"
import "C"

import "context"

// A RenameRule replaces every match of an RE2 pattern in a name. \1 to \9 stand for its groups.
type RenameRule struct {
	Pattern, Replacement string
}

// ConvertOptions are the flags of the command `loadstone convert`, under the same names. The
// functions run on the goroutine that converts.
type ConvertOptions struct {
	Root         string   // Takes the tensors under this key, and drops the prefix.
	Include      []string // Globs, as are Exclude and Keep.
	Exclude      []string
	LoRA         []string  // The paths or URLs of adapters to merge.
	LoRAScale    []float64 // The strength of each. By default all are 1.
	Plain        bool      // Keeps a model's names and values on its way to or from GGUF.
	Dequantize   bool
	DType        DType
	Quantize     string // "Q8_0", "Q4_K_M", "mlx-4" and the like.
	GroupSize    int
	Keep         []string // Tensors that Dequantize, DType and Quantize pass over.
	Rename       []RenameRule
	Metadata     map[string]string // Each value is parsed as the type of its key.
	MetadataType map[string]string // Gives a key a type, such as "U32" or "list:F32".
	MetadataFile map[string]string // Takes a key's value from the file at this path.
	DropMetadata []string
	Architecture string // Treats the model as this family.
	Tokenizer    string // Takes the tokenizer and the chat template from this folder.
	Base         string // The source is an adapter of this model, and gets another layout.
	MMProj       string // Also writes the vision tower to this GGUF file.
	To           string // The format to write. By default the destination's extension decides.
	Compress     bool
	MaxShardSize int64
	DryRun       bool
	Force        bool // Without this, a destination that would replace anything is refused.
	NoSync       bool
	Format       string // Of the source. By default its content decides.
	Limits       Limits
	Threads      int
	Progress     func(done, total int64) // Gets two zeros while a URL is being opened.
	OnWarning    func(Warning)
	IMatrix      string           // The path or URL of an importance matrix from llama-imatrix.
	TensorType   []TensorTypeRule // The first that matches a matrix wins.
	Size         int64            // In place of Quantize: the most bytes of the GGUF file.
}

// A ConvertResult says what [Convert] wrote, or would write in a dry run.
type ConvertResult struct {
	Files   []string
	Deleted []string // The rest of a set that was replaced.
	Tensors []TensorInfo
	Note    string // If not empty, show it: the result may not be what the user expects.
}

// textOrNull gives NULL for the empty string, which is how C leaves an option out.
func (k *call) textOrNull(s string) *C.char {
	if s == "" {
		return nil
	}
	return k.text(s)
}

// keysAndValues gives a map as C takes one: two lists in the same order.
func keysAndValues(m map[string]string) (keys, values []string) {
	for key, value := range m {
		keys, values = append(keys, key), append(values, value)
	}
	return keys, values
}

func (o *ConvertOptions) in(ctx context.Context, k *call) *C.loadstone_convert_options {
	opening := (&OpenOptions{Format: o.Format, Limits: o.Limits}).in(ctx, k)
	k.hooks = hooks{o.Progress, o.OnWarning}
	var patterns, replacements []string
	for _, rule := range o.Rename {
		patterns, replacements = append(patterns, rule.Pattern), append(replacements, rule.Replacement)
	}
	keys, values := keysAndValues(o.Metadata)
	typeKeys, typeNames := keysAndValues(o.MetadataType)
	fileKeys, filePaths := keysAndValues(o.MetadataFile)
	globs, types := globsAndTypes(o.TensorType)
	return &C.loadstone_convert_options{
		size:                 C.sizeof_loadstone_convert_options,
		root:                 k.textOrNull(o.Root),
		include:              pinned(k, k.texts(o.Include)),
		include_count:        sizeOf(o.Include),
		exclude:              pinned(k, k.texts(o.Exclude)),
		exclude_count:        sizeOf(o.Exclude),
		lora:                 pinned(k, k.texts(o.LoRA)),
		lora_count:           sizeOf(o.LoRA),
		lora_scale:           (*C.double)(pinned(k, o.LoRAScale)),
		lora_scale_count:     sizeOf(o.LoRAScale),
		plain:                flag(o.Plain),
		dequantize:           flag(o.Dequantize),
		dtype:                C.loadstone_dtype(o.DType),
		quantize:             k.textOrNull(o.Quantize),
		group_size:           C.int64_t(o.GroupSize),
		keep:                 pinned(k, k.texts(o.Keep)),
		keep_count:           sizeOf(o.Keep),
		rename_patterns:      pinned(k, k.texts(patterns)),
		rename_replacements:  pinned(k, k.texts(replacements)),
		rename_count:         sizeOf(patterns),
		metadata_keys:        pinned(k, k.texts(keys)),
		metadata_values:      pinned(k, k.texts(values)),
		metadata_count:       sizeOf(keys),
		drop_metadata:        pinned(k, k.texts(o.DropMetadata)),
		drop_metadata_count:  sizeOf(o.DropMetadata),
		to:                   k.text(o.To),
		max_shard_size:       k.count("MaxShardSize", o.MaxShardSize),
		compress:             flag(o.Compress),
		dry_run:              flag(o.DryRun),
		force:                flag(o.Force),
		no_sync:              flag(o.NoSync),
		format:               opening.format,
		limit_header_bytes:   opening.limit_header_bytes,
		limit_metadata_bytes: opening.limit_metadata_bytes,
		limit_tensors:        opening.limit_tensors,
		limit_files:          opening.limit_files,
		limit_rank:           opening.limit_rank,
		limit_nesting:        opening.limit_nesting,
		threads:              k.count("Threads", int64(o.Threads)),
		progress:             C.loadstone_progress_fn(C.loadstone_go_progress),
		on_warning:           C.loadstone_warning_fn(C.loadstone_go_warning),
		architecture:         k.textOrNull(o.Architecture),
		tokenizer:            k.textOrNull(o.Tokenizer),
		base:                 k.textOrNull(o.Base),
		mmproj:               k.textOrNull(o.MMProj),
		metadata_type_keys:   pinned(k, k.texts(typeKeys)),
		metadata_type_names:  pinned(k, k.texts(typeNames)),
		metadata_type_count:  sizeOf(typeKeys),
		metadata_file_keys:   pinned(k, k.texts(fileKeys)),
		metadata_file_paths:  pinned(k, k.texts(filePaths)),
		metadata_file_count:  sizeOf(fileKeys),
		imatrix:              k.textOrNull(o.IMatrix),
		tensor_type_globs:    pinned(k, k.texts(globs)),
		tensor_type_names:    pinned(k, k.texts(types)),
		tensor_type_count:    sizeOf(globs),
		size_bytes:           k.count("Size", o.Size),
	}
}

// Convert writes the checkpoint at a path or a URL to a file or a model folder, as the command
// `loadstone convert` does and with the same guards. After a failure the destination is whole, old
// or new.
func Convert(ctx context.Context, source, destination string, options *ConvertOptions) (*ConvertResult, error) {
	return get(func(k *call) *ConvertResult {
		var handle *C.loadstone_convert_result
		k.atEnd(func() { C.loadstone_convert_result_release(handle) })
		k.check(C.loadstone_convert(k.text(source), k.text(destination), orZero(options).in(ctx, k),
			&handle, k.error))

		result := &ConvertResult{Note: C.GoString(C.loadstone_convert_result_note(handle))}
		result.Files = paths(func(i C.size_t) *C.char { return C.loadstone_convert_result_file(handle, i) })
		result.Deleted = paths(func(i C.size_t) *C.char { return C.loadstone_convert_result_deleted(handle, i) })
		info := C.loadstone_tensor_info{size: C.sizeof_loadstone_tensor_info}
		for i := range C.loadstone_convert_result_size(handle) {
			k.check(C.loadstone_convert_result_info_at(handle, i, &info, k.error))
			result.Tensors = append(result.Tensors, goInfo(&info))
		}
		return result
	})
}

// paths collects what at gives for 0, 1 and so on, up to its first nil.
func paths(at func(C.size_t) *C.char) (all []string) {
	for path := at(0); path != nil; path = at(sizeOf(all)) {
		all = append(all, C.GoString(path))
	}
	return all
}
