package loadstone_test

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"loadstone"
)

type convertOptions = loadstone.ConvertOptions

// ggufModel has the embedding [[1.5, -2]], the norm [3, 6], and the U32 key "length".
func ggufModel(t *testing.T) string {
	const text, u32, f32 = uint32(8), uint32(4), uint32(0)
	header := little([]byte("GGUF"), uint32(3), uint64(2), uint64(2),
		"general.architecture", text, "llama", "length", u32, uint32(64),
		"token_embd.weight", uint32(2), []uint64{2, 1}, f32, uint64(0),
		"output_norm.weight", uint32(1), []uint64{2}, f32, uint64(32))
	return write(t, "model.gguf",
		little(header, make([]byte, -len(header)&31), [8]float32{1.5, -2}, [8]float32{3, 6}))
}

func fileHolds(t *testing.T, path string, values ...any) {
	t.Helper()
	if !bytes.Contains(must(os.ReadFile(path)), little(values...)) {
		t.Fatalf("%s does not hold %v", path, values)
	}
}

func says(t *testing.T, text, words string) {
	t.Helper()
	if !strings.Contains(text, words) {
		t.Fatalf("%q does not say %q", text, words)
	}
}

func TestConvertGivesWhatItWrote(t *testing.T) {
	source, out := write(t, "sample", sample), filepath.Join(t.TempDir(), "out.safetensors")
	var done int64
	options := &convertOptions{Root: "a", Include: []string{"*"}, Exclude: []string{"bias"},
		DType: loadstone.F16, Rename: []loadstone.RenameRule{{Pattern: "eight", Replacement: ""}},
		DropMetadata: []string{"old"}, DryRun: true, Progress: func(now, _ int64) { done = now }}
	want := &loadstone.ConvertResult{Files: []string{out}, Tensors: []loadstone.TensorInfo{
		{Name: "w", DType: loadstone.F16, Shape: []int{2, 3}, Bytes: 12}}}
	equal(t, must(loadstone.Convert(t.Context(), source, out, options)), want)
	is(t, errorOf(os.Stat(out)), fs.ErrNotExist)

	options.DryRun = false
	equal(t, must(loadstone.Convert(t.Context(), source, out, options)), want)
	equal(t, done, 12)
	fileHolds(t, out, []uint16{0x3C00, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600})
	fileHolds(t, out, []byte(`{"by":"hand"}`))
	is(t, errorOf(loadstone.Convert(t.Context(), source, out, nil)), fs.ErrExist)
}

func TestConvertKeepsNormsAndMetadataInTheirTypes(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.gguf")
	must(loadstone.Convert(t.Context(), ggufModel(t), out,
		&convertOptions{DType: loadstone.F16, Metadata: map[string]string{"length": "4096"}}))
	fileHolds(t, out, []uint16{0x3E00, 0xC000})
	fileHolds(t, out, []float32{3, 6})
	fileHolds(t, out, "length", uint32(4), uint32(4096))
}

func TestConvertTypesMetadataAndReadsItFromFiles(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.gguf")
	must(loadstone.Convert(t.Context(), ggufModel(t), out, &convertOptions{
		MetadataType: map[string]string{"length": "U16"},
		MetadataFile: map[string]string{"llama.rope.freq_base": write(t, "base", []byte("500\n"))}}))
	fileHolds(t, out, "length", uint32(2), uint16(64))
	fileHolds(t, out, "llama.rope.freq_base", uint32(6), float32(500))
}

func TestConvertDecodesToTheModelsDTypeOrRefusesTheTarget(t *testing.T) {
	source := write(t, "fp8", little(`{"l.weight_scale":{"dtype":"F32","shape":[],"data_offsets":[0,4]},`+
		`"norm.weight":{"dtype":"F16","shape":[1],"data_offsets":[4,6]},`+
		`"l.weight":{"dtype":"F8_E4M3","shape":[1,2],"data_offsets":[6,8]}}`,
		float32(3), uint16(0x3C00), []byte{0x38, 0x40}))
	out := filepath.Join(t.TempDir(), "out.gguf")
	_, err := loadstone.Convert(t.Context(), source, out, nil)
	is(t, err, loadstone.ErrUnsupported)
	says(t, err.Error(), "give --dequantize")
	result := must(loadstone.Convert(t.Context(), source, out, &convertOptions{Dequantize: true}))
	fileHolds(t, out, []uint16{0x4200, 0x4600})
	says(t, result.Note, "not a model for llama.cpp")
}

func TestConvertGuardsTheDestinationFolder(t *testing.T) {
	source, out := write(t, "sample", sample), t.TempDir()
	adapter := filepath.Dir(write(t, "adapter_model.safetensors", little(
		`{"base_model.model.a.lora_A.weight":{"dtype":"F32","shape":[1,3],"data_offsets":[0,12]},`+
			`"base_model.model.a.lora_B.weight":{"dtype":"F32","shape":[2,1],"data_offsets":[12,20]}}`,
		[]float32{1, 1, 1, 10, 20})))
	is(t, os.WriteFile(filepath.Join(adapter, "adapter_config.json"),
		[]byte(`{"peft_type": "LORA", "r": 1, "lora_alpha": 1}`), 0o600))
	must(loadstone.Convert(t.Context(), source, out, &convertOptions{LoRA: []string{adapter}}))
	fileHolds(t, filepath.Join(out, "model.safetensors"), []float32{11, 12, 13, 24, 25, 26})
	_, err := loadstone.Convert(t.Context(), source, adapter, &convertOptions{LoRA: []string{adapter}, Force: true})
	is(t, err, loadstone.ErrUnsupported)
	says(t, err.Error(), "holds an adapter")

	var warnings string
	must(loadstone.Convert(t.Context(), source, out, &convertOptions{To: "pytorch", Force: true,
		Exclude: []string{"typo"}, OnWarning: func(w loadstone.Warning) { warnings += w.Message }}))
	says(t, warnings, "model.safetensors stays")
	says(t, warnings, `"typo" matches no tensor`)
}

func TestConvertLeavesNothingWhenRefusedOrCancelled(t *testing.T) {
	source, out := write(t, "sample", sample), t.TempDir()
	for words, options := range map[string]*convertOptions{
		"--keep needs":        {Keep: []string{"*"}},
		"not 48":              {Quantize: "mlx-4", GroupSize: 48},
		"limits.tensors":      {Limits: loadstone.Limits{Tensors: 1}},
		"MaxShardSize cannot": {MaxShardSize: -1},
		"--imatrix needs":     {IMatrix: "imatrix.gguf"},
		"--tensor-type needs": {TensorType: []loadstone.TensorTypeRule{{Glob: "*", Type: "F16"}}},
		"--size is for GGUF":  {Size: 1000},
	} {
		says(t, errorOf(loadstone.Convert(t.Context(), source, out, options)).Error(), words)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options := &convertOptions{Progress: func(_, _ int64) { cancel() }}
	is(t, errorOf(loadstone.Convert(ctx, source, out, options)), context.Canceled)
	equal(t, len(must(os.ReadDir(out))), 0)
}
