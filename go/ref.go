package loadstone

import (
	"runtime"
	"sync"
	"weak"
)

// A ref owns one native handle. That is freed when the ref has been closed and nothing is using it,
// or when the ref is unreachable. A nil ref counts as closed.
type ref struct {
	mutex   sync.Mutex
	handle  any // Nil once it is closed.
	users   int
	free    func() // Acts once, and returns only when that is over.
	cleanup runtime.Cleanup
}

// unfreed has every ref whose handle still lives. The runtime gives no way to wait for cleanups, so
// a prompted collection finds the unreachable ones here.
var unfreed sync.Map // From weak.Pointer[ref] to its free.

func newRef(handle any, release func()) *ref {
	r := &ref{handle: handle}
	key := weak.Make(r)
	r.free = sync.OnceFunc(func() {
		release()
		unfreed.Delete(key)
	})
	unfreed.Store(key, r.free)
	r.cleanup = runtime.AddCleanup(r, func(free func()) { free() }, r.free)
	return r
}

func freeUnreachable() {
	runtime.GC()
	for key, free := range unfreed.Range {
		if key.(weak.Pointer[ref]).Value() == nil {
			free.(func())()
		}
	}
}

// acquire gives the handle, which stays valid until done, or nil if the ref is closed.
func (r *ref) acquire() any {
	if r == nil {
		return nil
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.handle != nil {
		r.users++
	}
	return r.handle
}

func (r *ref) done() { r.change(func() { r.users-- }) }

func (r *ref) close() {
	if r != nil {
		r.change(func() { r.handle = nil })
	}
}

func (r *ref) change(change func()) {
	r.mutex.Lock()
	change()
	isOver := r.handle == nil && r.users == 0
	r.mutex.Unlock()
	if isOver {
		r.cleanup.Stop()
		r.free()
	}
}

// use gives the handle for the length of a call.
func (k *call) use(r *ref, what string) any {
	handle := r.acquire()
	if handle == nil {
		k.fail(closed(what))
	}
	k.atEnd(r.done)
	return handle
}

// orZero makes nil options the defaults, and a nil wrapper a closed one.
func orZero[T any](pointer *T) *T {
	if pointer == nil {
		return new(T)
	}
	return pointer
}
