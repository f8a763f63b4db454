package loadstone_test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loadstone"
)

const (
	vocabularySize, hiddenSize, mlpSize, headCount, keyHeadCount, headSize = 50, 32, 96, 6, 2, 8
	layerCount, expertCount, expertSize, positionCount, tokenTypeCount     = 11, 12, 20, 40, 3

	none = loadstone.NoIndex
)

// A randomModel has a config, and a shape for each tensor's name.
type randomModel struct {
	config map[string]any
	shapes map[string][]int
}

func newRandomModel(config map[string]any) randomModel {
	maps.Copy(config, map[string]any{"vocab_size": vocabularySize, "hidden_size": hiddenSize,
		"intermediate_size": mlpSize, "num_hidden_layers": layerCount, "max_position_embeddings": positionCount})
	return randomModel{config, map[string][]int{}}
}

func (m randomModel) weight(module string, shape ...int) { m.shapes[module+".weight"] = shape }

func (m randomModel) biased(module string, shape ...int) {
	m.weight(module, shape...)
	m.shapes[module+".bias"] = shape[:1]
}

func (m randomModel) mlp(parent string, inner int) {
	m.weight(parent+".gate_proj", inner, hiddenSize)
	m.weight(parent+".up_proj", inner, hiddenSize)
	m.weight(parent+".down_proj", hiddenSize, inner)
}

// values are seeded by the tensor's name.
func (m randomModel) values(name string) []float32 {
	random, count := rand.New(rand.NewSource(int64(crc32.ChecksumIEEE([]byte(name))))), 1
	for _, length := range m.shapes[name] {
		count *= length
	}
	values := make([]float32, count)
	for i := range values {
		values[i] = random.Float32()
	}
	return values
}

func (m randomModel) write(t *testing.T) (folder string) {
	leavesNothing(t)
	header, data := map[string]any{}, []byte{}
	for name, shape := range m.shapes {
		start := len(data)
		data = append(data, little(m.values(name))...)
		header[name] = map[string]any{"dtype": "F32", "shape": shape, "data_offsets": []int{start, len(data)}}
	}
	folder = filepath.Dir(write(t, "model.safetensors", little(string(must(json.Marshal(header))), data)))
	is(t, os.WriteFile(filepath.Join(folder, "config.json"), must(json.Marshal(m.config)), 0o600))
	return folder
}

func randomDecoder(config map[string]any, finishLayer func(m randomModel, layer string)) randomModel {
	m := newRandomModel(config)
	maps.Copy(config, map[string]any{
		"num_attention_heads": headCount, "num_key_value_heads": keyHeadCount, "head_dim": headSize})
	m.weight("model.embed_tokens", vocabularySize, hiddenSize)
	m.weight("model.norm", hiddenSize)
	for i := range layerCount {
		layer := fmt.Sprint("model.layers.", i)
		m.weight(layer+".input_layernorm", hiddenSize)
		m.weight(layer+".post_attention_layernorm", hiddenSize)
		m.weight(layer+".self_attn.q_proj", headCount*headSize, hiddenSize)
		m.weight(layer+".self_attn.k_proj", keyHeadCount*headSize, hiddenSize)
		m.weight(layer+".self_attn.v_proj", keyHeadCount*headSize, hiddenSize)
		m.weight(layer+".self_attn.o_proj", hiddenSize, headCount*headSize)
		finishLayer(m, layer)
	}
	return m
}

func randomTiedLlama() randomModel {
	return randomDecoder(map[string]any{"model_type": "llama", "tie_word_embeddings": true},
		func(m randomModel, layer string) { m.mlp(layer+".mlp", mlpSize) })
}

func randomQwen3MoE() randomModel {
	config := map[string]any{"model_type": "qwen3_moe", "num_experts": expertCount,
		"moe_intermediate_size": expertSize, "norm_topk_prob": true}
	m := randomDecoder(config, func(m randomModel, layer string) {
		m.weight(layer+".self_attn.q_norm", headSize)
		m.weight(layer+".self_attn.k_norm", headSize)
		m.weight(layer+".mlp.gate", expertCount, hiddenSize)
		for expert := range expertCount {
			m.mlp(fmt.Sprint(layer, ".mlp.experts.", expert), expertSize)
		}
	})
	m.weight("lm_head", vocabularySize, hiddenSize)
	return m
}

func randomBERT() randomModel {
	m := newRandomModel(map[string]any{"model_type": "bert", "num_attention_heads": 4, "type_vocab_size": tokenTypeCount})
	m.weight("embeddings.word_embeddings", vocabularySize, hiddenSize)
	m.weight("embeddings.position_embeddings", positionCount, hiddenSize)
	m.weight("embeddings.token_type_embeddings", tokenTypeCount, hiddenSize)
	m.biased("embeddings.LayerNorm", hiddenSize)
	for i := range layerCount {
		layer := fmt.Sprint("encoder.layer.", i)
		for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
			m.biased(layer+".attention."+name, hiddenSize, hiddenSize)
		}
		m.biased(layer+".attention.output.LayerNorm", hiddenSize)
		m.biased(layer+".intermediate.dense", mlpSize, hiddenSize)
		m.biased(layer+".output.dense", hiddenSize, mlpSize)
		m.biased(layer+".output.LayerNorm", hiddenSize)
	}
	return m
}

// holdsAll checks that the modules lead to every tensor that was written.
func holdsAll(t *testing.T, model *loadstone.Model, written randomModel) {
	t.Helper()
	var names []string
	for _, module := range must(model.Modules()) {
		equal(t, must(model.At(module.Role, module.Layer, module.Expert)), module)
		names = append(names, module.WeightName)
		if module.BiasName != "" {
			names = append(names, module.BiasName)
		}
	}
	slices.Sort(names)
	equal(t, names, slices.Sorted(maps.Keys(written.shapes)))
	for _, name := range names {
		equal(t, consume(model.Tensor(name)), written.values(name))
	}
}

func TestExpertsComeByRoleFromAFolderOrGGUF(t *testing.T) {
	written := randomQwen3MoE()
	folder, file := written.write(t), filepath.Join(t.TempDir(), "model.gguf")
	for name, text := range map[string]string{ // ToGGUF refuses a model without a tokenizer.
		"tokenizer.json": `{"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
			"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}}`,
		"tokenizer_config.json": `{"eos_token": "ab"}`,
	} {
		is(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	checkpoint := must(loadstone.Open(t.Context(), folder, nil))
	defer checkpoint.Close()
	asGGUF := must(checkpoint.ToGGUF(t.Context()))
	defer asGGUF.Close()
	is(t, asGGUF.Save(t.Context(), file, nil))

	for _, path := range []string{folder, file} {
		model := must(loadstone.LoadModel(t.Context(), path, nil))
		defer model.Close()
		equal(t, must(model.Architecture()), "qwen3_moe")
		equal(t, len(must(model.Config()).Layers), layerCount)
		holdsAll(t, model, written)
		name := "model.layers.10.mlp.experts.11.down_proj"
		equal(t, must(model.Find("expert_down_proj", 10, 11)), &loadstone.Module{Role: "expert_down_proj",
			Name: name, Layer: 10, Expert: 11, Rows: hiddenSize, Columns: expertSize, WeightName: name + ".weight"})
		equal(t, must(model.Find("expert_down_proj", 10, expertCount)), nil)
		is(t, errorOf(model.At("expert_down_proj", 10, none)), loadstone.ErrTensorNotFound)
		is(t, errorOf(model.Find("router", 1<<32, none)), loadstone.ErrInvalidArgument)
	}
}

func TestAnEncoderHasHyperparametersAndNoConfig(t *testing.T) {
	written := randomBERT()
	model := must(loadstone.LoadModel(t.Context(), written.write(t), nil))
	defer model.Close()
	holdsAll(t, model, written)
	equal(t, must(model.At("up_proj", 10, none)).BiasName, "encoder.layer.10.intermediate.dense.bias")
	found := must(model.Hyperparameters())
	equal(t, []any{found["hidden_act"], found["layer_norm_eps"], found["vocab_size"]},
		[]any{"gelu", 1e-12, int64(vocabularySize)})
	is(t, errorOf(model.Config()), loadstone.ErrUnsupported)
}

func TestATiedHeadIsTheEmbeddingsMemory(t *testing.T) {
	model := must(loadstone.LoadModel(t.Context(), randomTiedLlama().write(t), nil))
	defer model.Close()
	address := func(role string) (first *byte) {
		weight := must(model.Tensor(must(model.At(role, none, none)).WeightName))
		defer weight.Close()
		is(t, weight.WithBytes(func(data []byte) error { first = &data[0]; return nil }))
		return first
	}
	equal(t, address("lm_head") == address("embed_tokens"), true)
}

func TestAModuleNamesItsScales(t *testing.T) {
	written, name := randomTiedLlama(), "model.layers.10.mlp.up_proj"
	written.config["quantization_config"] = map[string]any{"quant_method": "fp8"}
	delete(written.shapes, name+".weight")
	folder := written.write(t)
	tensors := must(loadstone.LoadAll(t.Context(), folder, nil))
	defer tensors.Close()
	tensors[name+".weight"] = must(loadstone.NewTensorFromBytes(loadstone.F8_E4M3, make([]byte, mlpSize*hiddenSize), mlpSize, hiddenSize))
	tensors[name+".weight_scale"] = must(loadstone.NewTensor([]float32{2}, 1))
	tensors[name+".input_scale"] = must(loadstone.NewTensor([]float32{3}, 1))
	is(t, loadstone.Save(t.Context(), filepath.Join(folder, "model.safetensors"), tensors, nil))

	model := must(loadstone.LoadModel(t.Context(), folder, nil))
	defer model.Close()
	scaling := must(model.At("up_proj", 10, none)).Scaling
	equal(t, scaling, &loadstone.Scaling{Mode: "fp8", Bits: 8, Block: []int{mlpSize, hiddenSize},
		Scales: name + ".weight_scale", Others: []string{name + ".input_scale"}})
	equal(t, consume(model.Tensor(scaling.Others[0])), []float32{3})
}

func TestOneErrorListsEveryFaultOfAModel(t *testing.T) {
	written, missing := randomQwen3MoE(), "model.layers.10.mlp.experts.11.up_proj.weight"
	delete(written.shapes, missing)
	written.weight("lm_head", hiddenSize, vocabularySize)
	written.weight("stray", 1)
	folder := written.write(t)
	err := errorOf(loadstone.LoadModel(t.Context(), folder, nil))
	for _, words := range []string{folder, `missing: "` + missing, `misshapen: "lm_head.weight`, `unused: "stray.weight`} {
		if !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("%q is not in the error: %v", words, err)
		}
	}
}
