// Package loadstone loads, converts and saves model weights, through Loadstone's C ABI.
//
// A [Checkpoint], [Tensor], [Scope] or [Model] holds one reference to native memory, and none needs
// another to stay open. Close gives that reference up at once, or when the calls that are using it
// have returned. It is safe twice, on nil and from any goroutine, and its error is always nil. Any
// later use gives an error that is [io/fs.ErrClosed]. What is never closed is freed by the
// collector, which this package prompts as native memory grows.
//
// Goroutines may share every value. Options may be nil, and a field that is zero has its default.
package loadstone

// #cgo pkg-config: loadstone
// #include "bridge.h"
import "C"

import "context"

// Version gives the "major.minor.patch" of the library that is running.
func Version() string { return C.GoString(C.loadstone_version()) }

// Load loads one tensor of the file, model folder or URL at path.
func Load(ctx context.Context, path, name string, options *LoadOptions) (*Tensor, error) {
	checkpoint, err := Open(ctx, path, nil)
	if err != nil {
		return nil, err
	}
	defer checkpoint.Close()
	return checkpoint.Load(ctx, name, options)
}

// LoadAll loads every tensor of the file, model folder or URL at path.
func LoadAll(ctx context.Context, path string, options *LoadOptions) (TensorMap, error) {
	checkpoint, err := Open(ctx, path, nil)
	if err != nil {
		return nil, err
	}
	defer checkpoint.Close()
	return checkpoint.LoadAll(ctx, options)
}

// LoadModel loads the model at path, as [Checkpoint.LoadModel] does.
func LoadModel(ctx context.Context, path string, options *LoadOptions) (*Model, error) {
	checkpoint, err := Open(ctx, path, nil)
	if err != nil {
		return nil, err
	}
	defer checkpoint.Close()
	return checkpoint.LoadModel(ctx, options)
}

// Save writes the tensors to path, as [Checkpoint.Save] does.
func Save(ctx context.Context, path string, tensors TensorMap, options *SaveOptions) error {
	checkpoint, err := OpenTensors(tensors)
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	return checkpoint.Save(ctx, path, options)
}
