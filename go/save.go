package loadstone

// #include "bridge.h"
import "C"

import "context"

// SaveOptions say how to save. The functions run on the goroutine that saves.
type SaveOptions struct {
	Format        string            // By default the path's extension, or else safetensors.
	SetMetadata   map[string]string // Texts that are set over the checkpoint's own.
	DropMetadata  []string          // Keys of the checkpoint's own to leave out.
	MaxShardSize  int64             // Bytes of tensors in each shard. By default, one file.
	NoSync        bool              // Returns without waiting for the disk.
	NoOverwrite   bool              // Refuses a path that would replace anything.
	Compress      bool              // Deflates an npz.
	WriteTiedOnce bool              // Of tensors that are the same memory, writes the first only.
	Threads       int
	Progress      func(done, total int64)
	OnWarning     func(Warning)
}

// Save streams the checkpoint to a file if the extension is a format's, and else to a model folder.
// It replaces the path atomically.
func (c *Checkpoint) Save(ctx context.Context, path string, options *SaveOptions) error {
	o := orZero(options)
	return do(func(k *call) {
		k.listen(ctx, hooks{o.Progress, o.OnWarning})
		keys, values := k.texts(o.DropMetadata), make([]*C.char, len(o.DropMetadata))
		for key, value := range o.SetMetadata {
			keys, values = append(keys, k.text(key)), append(values, k.text(value))
		}
		k.check(C.loadstone_save(k.text(path), c.in(k), &C.loadstone_save_options{
			size:                C.sizeof_loadstone_save_options,
			format:              k.text(o.Format),
			set_metadata_keys:   pinned(k, keys),
			set_metadata_values: pinned(k, values),
			set_metadata_count:  sizeOf(keys),
			max_shard_size:      k.count("MaxShardSize", o.MaxShardSize),
			no_sync:             flag(o.NoSync),
			no_overwrite:        flag(o.NoOverwrite),
			compress:            flag(o.Compress),
			write_tied_once:     flag(o.WriteTiedOnce),
			threads:             k.count("Threads", int64(o.Threads)),
			progress:            C.loadstone_progress_fn(C.loadstone_go_progress),
			on_warning:          C.loadstone_warning_fn(C.loadstone_go_warning),
		}, k.error))
	})
}
