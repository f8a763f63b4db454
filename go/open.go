package loadstone

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"runtime/cgo"
	"slices"
	"sync"
	"unsafe"
)

// OpenOptions say how to open a checkpoint.
type OpenOptions struct {
	Format          string // By default the content decides.
	Name            string // What messages call the source of OpenReaderAt.
	Limits          Limits
	VerifyChecksums bool // Reads every member of a zip archive while opening, to check its CRC.
}

// Limits bound what a file may ask for. Each is checked before memory is spent.
type Limits struct {
	HeaderBytes, MetadataBytes, Tensors, Files, Rank, Nesting int64
}

func (o *OpenOptions) in(ctx context.Context, k *call) *C.loadstone_open_options {
	k.listen(ctx, hooks{})
	o = orZero(o)
	return &C.loadstone_open_options{
		size:                 C.sizeof_loadstone_open_options,
		format:               k.text(o.Format),
		limit_header_bytes:   k.count("HeaderBytes", o.Limits.HeaderBytes),
		limit_metadata_bytes: k.count("MetadataBytes", o.Limits.MetadataBytes),
		limit_tensors:        k.count("Tensors", o.Limits.Tensors),
		limit_files:          k.count("Files", o.Limits.Files),
		limit_rank:           k.count("Rank", o.Limits.Rank),
		limit_nesting:        k.count("Nesting", o.Limits.Nesting),
		verify_checksums:     flag(o.VerifyChecksums),
		progress:             C.loadstone_progress_fn(C.loadstone_go_progress),
	}
}

// Open reads and validates the headers of a file, a model folder or a shard index, by its path or
// its URL. It loads no tensor.
func Open(ctx context.Context, path string, options *OpenOptions) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		return C.loadstone_open(k.text(path), options.in(ctx, k), out, k.error)
	})
}

// OpenBytes opens a file's bytes without copying them. They must not change while the checkpoint,
// or a view, scope or iterator of it, is in use.
func OpenBytes(data []byte, options *OpenOptions) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		given := options.in(context.Background(), k)
		pinner := new(runtime.Pinner)
		var first unsafe.Pointer
		if len(data) > 0 {
			first = unsafe.Pointer(&data[0])
			pinner.Pin(first)
		}
		return C.loadstone_go_open_bytes(first, sizeOf(data), C.uintptr_t(cgo.NewHandle(pinner)),
			given, out, k.error)
	})
}

// OpenReaderAt opens a file of this size that is read through r, from many threads at once. If r
// fails or panics, the call that needed the bytes gives an [ErrIO] that wraps r's error.
func OpenReaderAt(ctx context.Context, r io.ReaderAt, size int64, options *OpenOptions) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		if r == nil {
			k.fail(invalid("the reader is nil"))
		}
		name := k.text(cmp.Or(orZero(options).Name, "<reader>"))
		bytes, given := k.count("the size", size), options.in(ctx, k)
		k.reads = new(readFailures)
		handle := cgo.NewHandle(reader{r, k.reads})
		return C.loadstone_go_open_reader(name, bytes, C.uintptr_t(handle), given, out, k.error)
	})
}

// OpenTensors makes a checkpoint over the tensors' own memory, in the order of their names.
func OpenTensors(tensors TensorMap) (*Checkpoint, error) {
	return newCheckpoint(func(k *call, out *checkpointHandle) C.loadstone_status {
		names := slices.Sorted(maps.Keys(tensors))
		handles := each(names, func(name string) tensorHandle {
			return k.use(orZero(tensors[name]).ref, fmt.Sprintf("tensor %q", name)).(tensorHandle)
		})
		return C.loadstone_open_tensors(pinned(k, k.texts(names)), pinned(k, handles),
			sizeOf(names), out, k.error)
	})
}

type reader struct {
	io.ReaderAt
	failures *readFailures
}

func (r reader) fill(out []byte, offset int64) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("the reader panicked: %w", value)
		default:
			err = fmt.Errorf("the reader panicked: %v", value)
		}
	}()
	n, err := r.ReadAt(out, offset)
	if err != nil && err != io.EOF {
		return err
	}
	if n != len(out) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// readFailures keeps a reader's latest errors. Each crosses C as a ticket in the place of an errno,
// so that of several calls that fail at once each gets its own error back.
type readFailures struct {
	mutex  sync.Mutex
	count  int
	errors map[int]error
}

const (
	firstReadTicket = 1 << 20 // Above every errno.
	readTickets     = 1 << 10 // The oldest is used again.
)

func (f *readFailures) add(err error) (ticket int) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.errors == nil {
		f.errors = map[int]error{}
	}
	f.count++
	ticket = firstReadTicket + f.count%readTickets
	f.errors[ticket] = err
	return ticket
}

func (f *readFailures) find(ticket int) error {
	f = orZero(f)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.errors[ticket]
}

//export loadstoneGoRead
func loadstoneGoRead(handle C.uintptr_t, offset C.uint64_t, out unsafe.Pointer, count C.size_t,
	failure *C.loadstone_error) C.int {
	r := cgo.Handle(handle).Value().(reader)
	err := r.fill(unsafe.Slice((*byte)(out), count), int64(offset))
	if err == nil {
		return 0
	}
	message := unsafe.Slice((*byte)(unsafe.Pointer(&failure.message[0])), len(failure.message))
	message[copy(message[:len(message)-1], fmt.Sprint(err))] = 0 // Sprint survives a panic in Error.
	return C.int(r.failures.add(err))
}

//export loadstoneGoRelease
func loadstoneGoRelease(handle C.uintptr_t) {
	if pinner, ok := cgo.Handle(handle).Value().(*runtime.Pinner); ok {
		pinner.Unpin()
	}
	cgo.Handle(handle).Delete()
}
