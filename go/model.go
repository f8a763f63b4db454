package loadstone

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"
)

type modelHandle = *C.loadstone_model

// A Model is the weights of a model of any known family, checked against its config. It holds no
// file.
type Model struct{ ref *ref }

// Config is a decoder's config.json, with its defaults filled in. A number that it lacks is 0.
type Config struct {
	Architecture          string
	HiddenAct             string
	VocabSize             int
	HiddenSize            int
	IntermediateSize      int
	NumAttentionHeads     int
	NumKeyValueHeads      int
	HeadDim               int
	MaxPositionEmbeddings int
	RMSNormEps            float64
	EmbeddingScale        float64
	QueryPreAttnScalar    float64
	FinalLogitSoftcapping float64
	TieWordEmbeddings     bool
	QKVBias               bool
	OProjBias             bool
	MLPBias               bool
	QKNorm                bool
	SandwichNorms         bool
	NormsAddOne           bool
	Layers                []LayerConfig
}

// LayerConfig is what may differ between layers.
type LayerConfig struct {
	SlidingWindow       int // 0 if it sees every position.
	RopeAttentionFactor float64
	RopeFrequencies     []float32 // HeadDim / 2 of them. Nil for a kind of rope that is unknown.
}

// LoadModel checks every tensor against the config, and then loads them in one parallel pass.
func (c *Checkpoint) LoadModel(ctx context.Context, options *LoadOptions) (*Model, error) {
	return get(func(k *call) *Model {
		k.listen(ctx, options.hooks())
		var handle modelHandle
		status := C.loadstone_load_model(c.withRoom(k), options.in(k), &handle, k.error)
		if k.panicked != nil {
			C.loadstone_model_release(handle)
		}
		k.check(status)
		return &Model{newRef(handle, func() { C.loadstone_model_release(handle) })}
	})
}

func (m *Model) in(k *call) modelHandle { return k.use(orZero(m).ref, "model").(modelHandle) }

// Close frees the weights, except those that the caller holds as tensors.
func (m *Model) Close() error {
	orZero(m).ref.close()
	return nil
}

// Architecture gives the model's family, such as "qwen3_moe".
func (m *Model) Architecture() (string, error) {
	return get(func(k *call) string { return C.GoString(C.loadstone_model_architecture(m.in(k))) })
}

// Hyperparameters gives what the family reads of the config, under transformers' keys and with its
// defaults. Each value is an int64, a float64, a bool or a string.
func (m *Model) Hyperparameters() (map[string]any, error) {
	return get(func(k *call) map[string]any {
		handle, all := m.in(k), map[string]any{}
		for i := C.size_t(0); ; i++ {
			key := C.loadstone_model_hyperparameter_key(handle, i)
			if key == nil {
				return all
			}
			all[C.GoString(key)] = goValue(k, C.loadstone_model_hyperparameter(handle, key))
		}
	})
}

// Config gives a copy of the config of a decoder of Llama's kind. It gives [ErrUnsupported] for a
// family whose attention a Config cannot describe, such as BERT or GPT-2.
func (m *Model) Config() (Config, error) {
	return get(func(k *call) Config {
		handle := m.in(k)
		c := C.loadstone_config{size: C.sizeof_loadstone_config}
		k.check(C.loadstone_model_config(handle, &c, k.error))
		layers := make([]LayerConfig, c.num_hidden_layers)
		for i := range layers {
			layer := C.loadstone_layer_config{size: C.sizeof_loadstone_layer_config}
			k.check(C.loadstone_model_layer_config(handle, C.size_t(i), &layer, k.error))
			layers[i] = LayerConfig{int(layer.sliding_window), float64(layer.rope_attention_factor), nil}
			if layer.rope_frequencies != nil {
				layers[i].RopeFrequencies = each(unsafe.Slice(layer.rope_frequencies, c.head_dim/2),
					func(f C.float) float32 { return float32(f) })
			}
		}
		return Config{
			Architecture:          C.GoString(c.architecture),
			HiddenAct:             C.GoString(c.hidden_act),
			VocabSize:             int(c.vocab_size),
			HiddenSize:            int(c.hidden_size),
			IntermediateSize:      int(c.intermediate_size),
			NumAttentionHeads:     int(c.num_attention_heads),
			NumKeyValueHeads:      int(c.num_key_value_heads),
			HeadDim:               int(c.head_dim),
			MaxPositionEmbeddings: int(c.max_position_embeddings),
			RMSNormEps:            float64(c.rms_norm_eps),
			EmbeddingScale:        float64(c.embedding_scale),
			QueryPreAttnScalar:    float64(c.query_pre_attn_scalar),
			FinalLogitSoftcapping: float64(c.final_logit_softcapping),
			TieWordEmbeddings:     c.tie_word_embeddings != 0,
			QKVBias:               c.qkv_bias != 0,
			OProjBias:             c.o_proj_bias != 0,
			MLPBias:               c.mlp_bias != 0,
			QKNorm:                c.qk_norm != 0,
			SandwichNorms:         c.sandwich_norms != 0,
			NormsAddOne:           c.norms_add_one != 0,
			Layers:                layers,
		}
	})
}

// Tensor gives a weight by a text-only model's name for it, such as
// "model.layers.0.mlp.up_proj.weight". A tied head is found too. It shares the model's memory, and
// is the caller's to close.
func (m *Model) Tensor(name string) (*Tensor, error) {
	return newTensor(func(k *call, out *tensorHandle) C.loadstone_status {
		return C.loadstone_model_tensor(m.in(k), k.text(name), out, k.error)
	})
}

// Tensors gives all the weights but a tied head, as [Model.Tensor] does.
func (m *Model) Tensors() (TensorMap, error) {
	return newTensorMap(func(k *call, out *iteratorHandle) C.loadstone_status {
		return C.loadstone_model_tensors(m.in(k), out, k.error)
	})
}
