#pragma once

// What `--help` says below each command's flags.

namespace loadstone::cli::help {

inline constexpr const char* kLaterCommands =
    R"(`loadstone average` writes the mean or a weighted sum of checkpoints.
`loadstone architectures` lists the families of models, and what can be done with each.

)";

inline constexpr const char* kProgram =
    R"(A SOURCE is a file, a model folder, a shard index, or the folder of a checkpoint that FSDP or
DeepSpeed has saved. Its content decides its format: safetensors, GGUF, PyTorch, npy, npz or ONNX.
It is a path, or hf://owner/name[@revision][/file], http(s)://... or s3://bucket/key, of which only
what is needed is fetched.

Exit status: 0 for success, 1 for a failure, 2 for wrong usage.

Examples:
  loadstone inspect hf://openai-community/gpt2
  loadstone convert model.pt model.safetensors
  loadstone pull hf://openai-community/gpt2 gpt2
  loadstone convert gpt2 gpt2.gguf --quantize Q4_K_M
  loadstone diff gpt2 gpt2.gguf --as-model
  loadstone convert --help)";

inline constexpr const char* kInspect =
    R"(Reads only the headers, unless --hash, --stats or --html is given. Tensors that differ only in a
layer number share a line. A pickle's unknown classes are listed; none of its code is run.

Examples:
  loadstone inspect gpt2
  loadstone inspect gpt2 --include 'h.0.*' --stats
  loadstone inspect model.gguf --all
  loadstone inspect model.gguf --html model.html
  loadstone inspect model.safetensors --json --hash)";

inline constexpr const char* kLoad =
    R"(The time includes opening. With --io map it also includes touching every page.

Examples:
  loadstone load gpt2
  loadstone load gpt2 --dtype F16 --io direct --threads 4)";

inline constexpr const char* kPrint =
    R"(Of more than 1,000 values, only the ends of each axis are read and shown.

Examples:
  loadstone print gpt2 wte.weight
  loadstone print gpt2 wte.weight 0:4,::2
  loadstone print gpt2 wte.weight ...,-1 --all)";

inline constexpr const char* kVerify =
    R"(Fails for anything that breaks the format's rules, even where the file would load: also for an
unknown dtype, a BOOL that is neither 0 nor 1, a wrong checksum in an npz or PyTorch archive, and a
byte that cannot be read. NaN and Inf are legal values, so they are counted and do not fail.

Examples:
  loadstone verify gpt2)";

inline constexpr const char* kDiff =
    R"(A terminal gets the tensors that differ most, and a heat map of the relative error in each layer
and role. The relative error is the norm of B - A over the norm of A.

Values agree if |a - b| <= atol + rtol * |b|. NaN equals NaN. With either tolerance or --as-model,
tensors of different dtypes compare by value, and weights with scales are decoded first. Metadata is
shown, but is no difference.

Exit status: 0 for no difference, 1 for a difference, 2 for trouble.

Examples:
  loadstone diff base tuned
  loadstone diff gpt2 gpt2.gguf --as-model --html report.html
  loadstone diff base tuned --sort error --json
  loadstone diff gpt2 gpt2-half --atol 1e-4 --rtol 1e-3)";

inline constexpr const char* kConvert =
    R"(DEST is a file if it has a format's extension (.safetensors, .gguf, .pt, .pth, .bin, .ckpt, .npy,
.npz). Otherwise it is a model folder, which also gets the source folder's config and tokenizer
files. With --to, end a new folder's name with a slash. The weights appear whole or not at all.

A folder of a family that `loadstone architectures` lists becomes a GGUF model that llama.cpp runs,
with its tokenizer, and such a GGUF becomes a folder that transformers loads. --architecture is for
a look-alike under a new name.

With --base, SOURCE is an adapter. It is written for llama.cpp if DEST is a .gguf file, and
otherwise as a folder for PEFT, or with --to mlx-lm for that.

In GGUF, a metadata key that llama.cpp knows gets the type that llama.cpp reads. Another key keeps
its type, or is text if it is new. --metadata-type overrules both, and also retypes a key that the
source has. It takes the types that inspect shows. A list's value is JSON.

--quantize takes mlx-2, mlx-3, mlx-4, mlx-5, mlx-6 or mlx-8 for mlx-lm, in groups of 64 values by
default. For vLLM, SGLang and transformers it takes fp8, fp8-block, nvfp4 or w4a16. For GGUF it
takes llama-quantize's names, of which those with * need --imatrix:
  8 to 5 bits  Q8_0 Q6_K Q5_K_M Q5_K_S Q5_K Q5_1 Q5_0
  4 bits       Q4_K_M Q4_K_S Q4_K Q4_1 Q4_0 IQ4_NL IQ4_XS MXFP4_MOE MXFP4
  3 bits       Q3_K_L Q3_K_M Q3_K_S IQ3_M IQ3_S IQ3_XS* IQ3_XXS*
  2 bits       Q2_K Q2_K_S* IQ2_M* IQ2_S* IQ2_XS* IQ2_XXS*
  floats       F16 BF16 F32
--size chooses the types instead. With either, the first --tensor-type that matches a matrix wins.

The steps run in this order: --root, --include, --exclude, --lora, the change to GGUF's names,
--dequantize, --dtype and --quantize with --keep, --rename. In a GLOB, * also matches dots. A flag
marked ... can be repeated.

Examples:
  loadstone convert Qwen3-0.6B tuned.gguf --lora adapter --quantize Q4_K_M
  loadstone convert f16.gguf small.gguf --quantize IQ3_M --imatrix imatrix.gguf
  loadstone convert f16.gguf small.gguf --quantize Q4_K_M --tensor-type '*attn_v*=Q8_0'
  loadstone convert adapter adapter.gguf --base Qwen3-0.6B
  loadstone convert Qwen3-0.6B Qwen3-4bit --quantize mlx-4
  loadstone convert Qwen3-0.6B Qwen3-fp8 --quantize fp8
  loadstone convert Qwen3-4bit Qwen3-plain --dequantize
  loadstone convert model.gguf chat.gguf --metadata-file tokenizer.chat_template=chat.jinja
  loadstone convert model.gguf mended.gguf --metadata-type llama.rope.scaling.factor=F32
  loadstone convert last.ckpt model.safetensors --root state_dict
  loadstone convert model.onnx weights.npz --compress
  loadstone convert gpt2 gpt2-torch/ --to pytorch
  loadstone convert gpt2 gpt2-half --dtype F16 --keep '*ln_*'
  loadstone convert gpt2 sharded --max-shard-size 200MB
  loadstone convert gpt2 first.safetensors --include 'h.0.*' --rename '^h\.(\d+)=layers.\1')";

inline constexpr const char* kPull =
    R"(Takes the weights that the other commands would open, with the config and the tokenizer, and
prints where they are. The cache is huggingface_hub's, so transformers finds them. DIR gets
ordinary files instead, and none that it has is replaced. Each file is checked against its hash,
and a pull that was cut short goes on where it stopped.

Examples:
  loadstone pull hf://openai-community/gpt2
  loadstone pull https://huggingface.co/openai-community/gpt2 gpt2
  loadstone pull hf://openai-community/gpt2 --include '*.json')";

inline constexpr const char* kAverage =
    R"(Each value is summed in F32 and rounded once, to its dtype in the first SOURCE or to --dtype. The
result has the first's names, config and tokenizer. Quantised weights are decoded. Integers and
booleans are the first's, with a warning if the others' differ. --root, --include and --exclude
apply to each SOURCE, and the other flags to the result, as in convert.

Examples:
  loadstone average step-800 step-900 step-1000 --output mean
  loadstone average tuned base --weights 1,-1 --dtype F32 --output change.safetensors
  loadstone average base maths code --weights 0,0.5,0.5 --quantize Q4_K_M --output both.gguf)";

inline constexpr const char* kArchitectures =
    R"(A model belongs to the family that has the model_type of its config.json, or the architecture of
its GGUF file. For a look-alike under a new name, give convert --architecture NAME.

Examples:
  loadstone architectures
  loadstone architectures --json)";

}  // namespace loadstone::cli::help
