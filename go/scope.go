package loadstone

// #include "bridge.h"
import "C"

import (
	"context"
	"sync"
)

type scopeHandle = *C.loadstone_scope

// A Scope is a cursor over a checkpoint, through which a model asks for its weights by name and
// shape. All that come from one root share the record of what has been used.
type Scope struct {
	ref   *ref
	reads *readFailures
	hooks hooks
	pass  *pass // Nil outside Bind.
}

// Any is a length that accepts every length, in the shape given to [Scope.Get].
const Any = C.LOADSTONE_ANY

// Scope makes a root scope. The options apply to every load through it.
func (c *Checkpoint) Scope(options *LoadOptions) (*Scope, error) {
	return get(func(k *call) *Scope {
		k.listen(context.Background(), options.hooks())
		var handle scopeHandle
		k.check(C.loadstone_scope_new(c.in(k), options.in(k), &handle, k.error))
		return Scope{reads: k.reads, hooks: k.hooks}.over(handle)
	})
}

// over gives a scope like s that owns the handle.
func (s Scope) over(handle scopeHandle) *Scope {
	s.ref = newRef(handle, func() { C.loadstone_scope_release(handle) })
	s.pass.add(s.ref, false)
	return &s
}

func (s *Scope) in(k *call) scopeHandle { return s.inContext(context.Background(), k) }

func (s *Scope) inContext(ctx context.Context, k *call) scopeHandle {
	handle := k.use(orZero(s).ref, "scope").(scopeHandle)
	k.reads = s.reads
	k.listen(ctx, s.hooks)
	return handle
}

// Close lets go of the checkpoint. Other scopes, and tensors, stay valid.
func (s *Scope) Close() error {
	orZero(s).ref.close()
	return nil
}

// Child is the scope of the names that begin with this one's prefix, part and a dot.
func (s *Scope) Child(part string) (*Scope, error) {
	return get(func(k *call) *Scope { return s.child(k, s.in(k), part) })
}

func (s *Scope) child(k *call, parent scopeHandle, part string) *Scope {
	var handle scopeHandle
	k.check(C.loadstone_scope_child(parent, k.text(part), &handle, k.error))
	return s.over(handle)
}

// Contains tells whether there is such a tensor below the prefix.
func (s *Scope) Contains(name string) (bool, error) {
	return get(func(k *call) bool {
		var found C.int32_t
		k.check(C.loadstone_scope_contains(s.in(k), k.text(name), &found, k.error))
		return found != 0
	})
}

// Get loads a tensor and marks it as used. If a shape is given, the tensor must have it.
func (s *Scope) Get(ctx context.Context, name string, shape ...int) (*Tensor, error) {
	return s.GetAs(ctx, name, 0, shape...)
}

// GetAs is [Scope.Get] in a dtype other than the scope's. It converts integers and booleans too.
func (s *Scope) GetAs(ctx context.Context, name string, dtype DType, shape ...int) (*Tensor, error) {
	rank := C.int32_t(len(shape))
	if rank == 0 {
		rank = C.LOADSTONE_ANY
	}
	tensor, err := newTensor(func(k *call, out *tensorHandle) C.loadstone_status {
		handle := s.inContext(ctx, k)
		makeRoom(0)
		options := C.loadstone_get_options{size: C.sizeof_loadstone_get_options, dtype: C.loadstone_dtype(dtype)}
		return C.loadstone_scope_get(handle, k.text(name), cInts(shape), rank, &options, out, k.error)
	})
	if err == nil {
		s.pass.add(tensor.ref, true)
	}
	return tensor, err
}

// Ignore marks the tensors whose full names match as used.
func (s *Scope) Ignore(glob string) error {
	return do(func(k *call) { k.check(C.loadstone_scope_ignore(s.in(k), k.text(glob), k.error)) })
}

// CheckAllUsed gives [ErrTensorUnused], naming them, if tensors below the prefix have not been used
// and match none of the globs.
func (s *Scope) CheckAllUsed(ignored ...string) error {
	return do(func(k *call) {
		k.check(C.loadstone_scope_check_all_used(s.in(k), pinned(k, k.texts(ignored)), sizeOf(ignored), k.error))
	})
}

// Bind calls build on stand-ins, whose values mean nothing, and reports every tensor that is
// missing, misshapen or unused in one error. It then loads all that was asked for in one parallel
// pass, and calls build again on the real tensors. An error from build is returned.
//
// When a call of build returns, the scope that it was given and that one's children are closed. So
// are the tensors that they gave, unless those are real and build succeeded.
func (s *Scope) Bind(ctx context.Context, build func(*Scope) error) error {
	return do(func(k *call) {
		handle := s.inContext(ctx, k)
		if s.pass != nil { // A bind within a bind is a part of that one.
			if err := build(s); err != nil {
				k.fail(err)
			}
			return
		}
		k.make = func(lent scopeHandle, isReal bool) error {
			within, keepTensors := &Scope{reads: s.reads, hooks: s.hooks, pass: new(pass)}, false
			defer func() { within.pass.end(keepTensors) }()
			own, err := get(func(k *call) *Scope { return within.child(k, lent, "") })
			if err == nil {
				err = build(own)
			}
			keepTensors = isReal && err == nil
			return err
		}
		makeRoom(0)
		k.check(C.loadstone_scope_bind(handle, C.loadstone_make_fn(C.loadstone_go_make), nil, k.error))
	})
}

// A pass is one call of Bind's function. It closes what that made, so that no stand-in can be taken
// for a weight afterwards.
type pass struct {
	mutex  sync.Mutex
	isOver bool
	made   []made
}

type made struct {
	ref      *ref
	isTensor bool
}

func (p *pass) add(r *ref, isTensor bool) {
	if p == nil {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.isOver { // From a goroutine that the function did not wait for.
		r.close()
		return
	}
	p.made = append(p.made, made{r, isTensor})
}

func (p *pass) end(keepTensors bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, item := range p.made {
		if !item.isTensor || !keepTensors {
			item.ref.close()
		}
	}
	p.isOver, p.made = true, nil
}
