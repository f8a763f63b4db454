package loadstone

// #include <stdlib.h>
// #include "bridge.h"
import "C"

import (
	"context"
	"runtime"
	"runtime/cgo"
	"strings"
	"sync"
	"syscall"
	"unsafe"
)

// A call is one crossing into C: it keeps the arguments alive, serves the callbacks, and turns a
// status into an error. Its methods fail by unwinding to do, so nothing runs after a refusal.
type call struct {
	error   *C.loadstone_error
	failure error
	undo    []func()
	reads   *readFailures // Of the reader behind the checkpoint, if there is one.

	ctx       context.Context
	hooks     hooks
	make      func(scope *C.loadstone_scope, isReal bool) error
	makeError error
	panicked  any // A callback's panic waits here until C has returned.
}

type hooks struct {
	progress func(done, total int64)
	warning  func(Warning)
}

var errorBuffers = sync.Pool{New: func() any { return new(C.loadstone_error) }}

func do(work func(k *call)) (err error) {
	k := &call{error: errorBuffers.Get().(*C.loadstone_error)}
	defer func() {
		for i := len(k.undo) - 1; i >= 0; i-- {
			k.undo[i]()
		}
		errorBuffers.Put(k.error)
		if err = k.failure; err != nil {
			recover()
		}
	}()
	work(k)
	return nil
}

func get[T any](work func(k *call) T) (result T, err error) {
	err = do(func(k *call) { result = work(k) })
	return result, err
}

func (k *call) atEnd(undo func()) { k.undo = append(k.undo, undo) }

func (k *call) fail(err error) {
	k.failure = err
	panic(err)
}

func (k *call) check(status C.loadstone_status) {
	if k.panicked != nil {
		panic(k.panicked)
	}
	if status == C.LOADSTONE_OK {
		return
	}
	err := &Error{Code: Code(status), Message: C.GoString(&k.error.message[0])}
	switch code := int(k.error.system_code); {
	case k.makeError != nil && err.Code == ErrCancelled:
		k.fail(k.makeError)
	case k.makeError != nil:
		err.Err = k.makeError
	case err.Code == ErrCancelled && k.ctx != nil:
		err.Err = k.ctx.Err()
	case code >= firstReadTicket:
		err.Err = k.reads.find(code)
	case code != 0:
		err.Err = syscall.Errno(code)
	}
	k.fail(err)
}

// listen routes the callbacks of the C functions that follow to this call.
func (k *call) listen(ctx context.Context, hooks hooks) {
	if ctx == nil {
		k.fail(invalid("the context is nil"))
	}
	if err := ctx.Err(); err != nil {
		k.fail(&Error{ErrCancelled, "cancelled", err})
	}
	k.ctx, k.hooks = ctx, hooks
	runtime.LockOSThread()
	handle := cgo.NewHandle(k)
	before := C.loadstone_go_enter(C.uintptr_t(handle))
	k.atEnd(func() {
		C.loadstone_go_enter(before)
		handle.Delete()
		runtime.UnlockOSThread()
	})
}

// calledBack runs a user's function under C's frames, which a panic must not unwind.
func calledBack(handle C.uintptr_t, work func(k *call) (goOn bool)) (status C.loadstone_status) {
	k := cgo.Handle(handle).Value().(*call)
	status = C.LOADSTONE_ERROR_CANCELLED
	if k.panicked != nil {
		return status
	}
	defer func() { k.panicked = recover() }()
	if work(k) {
		status = C.LOADSTONE_OK
	}
	return status
}

//export loadstoneGoProgress
func loadstoneGoProgress(handle C.uintptr_t, done, total C.uint64_t) C.loadstone_status {
	return calledBack(handle, func(k *call) bool {
		if k.hooks.progress != nil {
			k.hooks.progress(int64(done), int64(total))
		}
		return k.ctx.Err() == nil
	})
}

//export loadstoneGoCheck
func loadstoneGoCheck(handle C.uintptr_t) C.loadstone_status {
	return calledBack(handle, func(k *call) bool { return k.ctx.Err() == nil })
}

//export loadstoneGoWarning
func loadstoneGoWarning(handle C.uintptr_t, code C.int32_t, message *C.char) {
	calledBack(handle, func(k *call) bool {
		if k.hooks.warning != nil {
			k.hooks.warning(Warning{WarningCode(code), C.GoString(message)})
		}
		return true
	})
}

//export loadstoneGoMake
func loadstoneGoMake(handle C.uintptr_t, scope *C.loadstone_scope, isReal C.int) C.loadstone_status {
	return calledBack(handle, func(k *call) bool {
		k.makeError = k.make(scope, isReal != 0)
		return k.makeError == nil
	})
}

func (k *call) text(s string) *C.char {
	if strings.ContainsRune(s, 0) {
		k.fail(invalid("%q has a NUL in it", s))
	}
	text := C.CString(s)
	k.atEnd(func() { C.free(unsafe.Pointer(text)) })
	return text
}

func (k *call) texts(all []string) []*C.char {
	return each(all, k.text)
}

// count refuses a negative number where C takes an unsigned one.
func (k *call) count(name string, n int64) C.uint64_t {
	if n < 0 {
		k.fail(invalid("%s cannot be %d", name, n))
	}
	return C.uint64_t(n)
}

func (k *call) int(name string, n int) C.int {
	if int(C.int(n)) != n {
		k.fail(invalid("%s cannot be %d", name, n))
	}
	return C.int(n)
}

// pinned gives the slice's first element, for a struct that goes to C. It is nil if there is none.
func pinned[T any](k *call, all []T) *T {
	if len(all) == 0 {
		return nil
	}
	pinner := new(runtime.Pinner)
	pinner.Pin(&all[0])
	k.atEnd(pinner.Unpin)
	return &all[0]
}

func each[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	for i, item := range all {
		converted[i] = convert(item)
	}
	return converted
}

func sizeOf[T any](all []T) C.size_t { return C.size_t(len(all)) }

func flag(on bool) C.int32_t {
	if on {
		return 1
	}
	return 0
}

func goText(text C.loadstone_text) string {
	return string(unsafe.Slice((*byte)(unsafe.Pointer(text.data)), text.size))
}

func goInts(first *C.int64_t, count C.int32_t) []int {
	return each(unsafe.Slice(first, count), func(n C.int64_t) int { return int(n) })
}

func cInts(all []int) *C.int64_t {
	return unsafe.SliceData(each(all, func(n int) C.int64_t { return C.int64_t(n) }))
}
