package loadstone

// #include "bridge.h"
import "C"

import (
	"errors"
	"unsafe"
)

// NoIndex is the layer of a module that is in none, or the expert of one that is no expert's.
const NoIndex = C.LOADSTONE_NO_INDEX

// A Module describes a weight of a [Model], with its bias and its scales. It holds no memory:
// [Model.Tensor] gives each of its tensors by the name that is here.
type Module struct {
	Role       string // "q_proj"
	Name       string // "model.layers.0.self_attn.q_proj"
	Layer      int
	Expert     int
	Rows       int // Rows and Columns count values, whatever form the weight is held in.
	Columns    int // A norm's weight is a vector, and has 0.
	WeightName string
	BiasName   string   // It is empty if the module has no bias.
	Scaling    *Scaling // It is nil unless the weight has scales beside it.
}

// Scaling says how a weight with scales beside it stands for its values.
type Scaling struct {
	Mode   string // The layout of the codes and their parts, such as "affine", "fp8" or "awq".
	Bits   int
	Block  []int    // So many rows and columns share a scale.
	Scales string   // Scales, Biases and Others are names for [Model.Tensor].
	Biases string   // It is empty unless the mode is "affine".
	Others []string // These are zero points, a global scale, g_idx, the scales of activations, and the like.
}

func goModule(c *C.loadstone_module) Module {
	module := Module{
		Role:       C.GoString(c.role),
		Name:       C.GoString(c.name),
		Layer:      int(c.layer),
		Expert:     int(c.expert),
		Rows:       int(c.rows),
		Columns:    int(c.columns),
		WeightName: C.GoString(c.weight_name),
		BiasName:   C.GoString(c.bias_name),
	}
	if c.scaling_mode != nil {
		module.Scaling = &Scaling{
			Mode:   C.GoString(c.scaling_mode),
			Bits:   int(c.scaling_bits),
			Block:  []int{int(c.scaling_block[0]), int(c.scaling_block[1])},
			Scales: C.GoString(c.scales_name),
			Biases: C.GoString(c.biases_name),
			Others: each(unsafe.Slice(c.other_scale_names, c.other_scale_count),
				func(name *C.char) string { return C.GoString(name) }),
		}
	}
	return module
}

// Modules lists the model's modules layer by layer. A tied head is among them.
func (m *Model) Modules() ([]Module, error) {
	return get(func(k *call) []Module {
		handle := m.in(k)
		modules := make([]Module, C.loadstone_model_module_count(handle))
		c := C.loadstone_module{size: C.sizeof_loadstone_module}
		for i := range modules {
			k.check(C.loadstone_model_module(handle, C.size_t(i), &c, k.error))
			modules[i] = goModule(&c)
		}
		return modules
	})
}

// At gives the module of this role, layer and expert, or [ErrTensorNotFound]. The layer and the
// expert may be [NoIndex].
func (m *Model) At(role string, layer, expert int) (Module, error) {
	return get(func(k *call) Module {
		c := C.loadstone_module{size: C.sizeof_loadstone_module}
		k.check(C.loadstone_model_at(m.in(k), k.text(role), C.int32_t(k.int("layer", layer)),
			C.int32_t(k.int("expert", expert)), &c, k.error))
		return goModule(&c)
	})
}

// Find is [Model.At], but gives nil and no error if the model has no such module.
func (m *Model) Find(role string, layer, expert int) (*Module, error) {
	module, err := m.At(role, layer, expert)
	if errors.Is(err, ErrTensorNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &module, nil
}
