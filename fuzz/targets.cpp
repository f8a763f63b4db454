#include "targets.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <random>
#include <stdexcept>

#include "bundle.h"
#include "checks.h"
#include "remote_targets.h"

namespace loadstone::fuzz {
namespace {

namespace fs = std::filesystem;

/// A temporary folder with the files of a bundle. Those with any but a plain name are left out.
class Folder {
 public:
  explicit Folder(std::string_view input) {
    path_ =
        fs::temp_directory_path() / ("loadstone-fuzz-" + std::to_string(std::random_device()()));
    if (!fs::create_directory(path_)) throw std::runtime_error(path_.string() + " exists");
    const auto is_plain = [](unsigned char c) { return std::isgraph(c) != 0 && c != '/'; };
    for (const File& file : unbundle(input)) {
      if (!std::ranges::all_of(file.name, is_plain)) continue;
      std::ofstream(path_ / file.name, std::ios::binary) << file.content;
    }
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

std::optional<Checkpoint> opened(const Input& input, const OpenOptions& options = {}) {
  std::optional<Checkpoint> checkpoint;
  succeeds([&] { checkpoint = open(input, options); });
  return checkpoint;
}

/// As an unknown file, or as `format` where the content is not recognised.
std::optional<Checkpoint> read_file(std::string_view input, const char* format) {
  const auto bytes = std::as_bytes(std::span(input));
  std::optional<Checkpoint> checkpoint = opened(bytes);
  if (!checkpoint) checkpoint = opened(bytes, {.format = format});
  if (!checkpoint) return std::nullopt;
  read_every_tensor(*checkpoint);
  if (input.size() % 3 == 0) {  // Only a file can be mapped, and writing one is slow.
    const Folder folder(bundle({{"input", std::string(input)}}));
    if (const auto file = opened(folder.path() / "input")) read_every_tensor(*file);
  }
  constexpr std::array kWritten{"safetensors", "gguf", "npz", "pytorch"};
  check_round_trip(*checkpoint, kWritten.at(input.size() % kWritten.size()));
  return checkpoint;
}

bool safetensors(std::string_view input) { return read_file(input, "safetensors").has_value(); }
bool npy(std::string_view input) { return read_file(input, "npy").has_value(); }
bool pickle(std::string_view input) { return read_file(input, "pytorch").has_value(); }

bool zip(std::string_view input) {
  opened(std::as_bytes(std::span(input)), {.verify_checksums = true});
  return read_file(input, "npz").has_value();
}

bool gguf(std::string_view input) {
  const std::optional<Checkpoint> checkpoint = read_file(input, "gguf");
  if (!checkpoint) return false;
  check_diff_with_itself(*checkpoint);
  is_granted([&] { models::load_decoder(*checkpoint, kSmallLoad); });
  std::optional<Checkpoint> model;
  if (!is_granted([&] { model = models::from_gguf(*checkpoint); })) return true;
  read_every_tensor(*model);
  model->side_file("tokenizer.json");
  return true;
}

/// A bundle, if the tensors are in other files.
bool onnx(std::string_view input) {
  if (!input.starts_with(kFileMark)) return read_file(input, "onnx").has_value();
  const Folder folder(input);
  const std::optional<Checkpoint> checkpoint = opened(folder.path() / "model.onnx");
  if (checkpoint) read_every_tensor(*checkpoint);
  return checkpoint.has_value();
}

bool shard_index(std::string_view input) {
  const Folder folder(input);
  std::optional<Checkpoint> checkpoint;
  // A folder with several sets is the caller's to choose from.
  if (!is_granted([&] { checkpoint = open(folder.path()); })) return false;
  read_every_tensor(*checkpoint);
  return true;
}

bool training(std::string_view input) {
  const Folder folder(input);
  std::optional<Checkpoint> checkpoint;
  if (!is_granted([&] { checkpoint = open(folder.path()); })) return false;
  read_every_tensor(*checkpoint);
  for (const TensorInfo& info : checkpoint->infos()) checkpoint->stored_parts(info.name);
  if (has_only_small_tensors(*checkpoint)) succeeds([&] { verify(*checkpoint); });
  return true;
}

bool model_config(std::string_view input) {
  const Folder folder(input);
  const std::optional<Checkpoint> model = opened(folder.path() / "model.safetensors");
  if (!model) return false;
  is_granted([&] { model->dequantize().load(kSmallLoad); });
  check_diff_with_itself(*model);
  is_granted([&] { save(folder.path() / "half", model->cast(DType::F16), {.sync = false}); });
  is_granted(
      [&] { model->shard(1, 2, models::tensor_parallel_rules(*model, 2)).load(kSmallLoad); });
  return is_granted([&] {
    const models::Config config = models::load_decoder(*model, kSmallLoad).config;
    for (const models::LayerConfig& layer : config.layers) layer.rope.frequencies(config.head_dim);
  });
}

/// A quantised weight's portion stands for that portion of its values, bit for bit.
void check_cuts(const Checkpoint& model, const std::string& name, const Tensor& values) {
  for (int axis = 0; axis < static_cast<int>(values.rank()); ++axis) {
    TensorMap cut;
    if (!is_granted([&] {
          cut = model.shard(0, 2, {{name, axis}}).select({name}).dequantize().load(kSmallLoad);
        })) {
      continue;
    }
    Slices first_half(axis + 1);
    first_half.back().stop = (values.shape()[axis] + 1) / 2;
    promise(have_same_values(cut.begin()->second, values.slice(first_half)),
            "a cut weight has the values of the whole");
  }
}

bool schemes(std::string_view input) {
  const Folder folder(input);
  const std::optional<Checkpoint> model = opened(folder.path() / "model.safetensors");
  if (!model) return false;
  for (const TensorInfo& info : model->infos()) {
    TensorMap values;
    if (info.name.find_first_of("*?[") == std::string::npos && is_granted([&] {
          if (model->scaling(info.name))
            values = model->select({info.name}).dequantize().load(kSmallLoad);
        }) &&
        !values.empty()) {
      check_cuts(*model, info.name, values.begin()->second);
    }
  }
  is_granted([&] { model->quantize("nvfp4").load(kSmallLoad); });
  return is_granted([&] { model->dequantize().load(kSmallLoad); });
}

bool tokenizer(std::string_view input) {
  const Folder folder(input);
  const std::optional<Checkpoint> model = opened(folder.path() / "model.safetensors");
  std::optional<Checkpoint> converted;
  if (!model || !is_granted([&] { converted = models::to_gguf(*model); })) return false;
  check_round_trip(*converted, "gguf");
  is_granted([&] { models::from_gguf(*converted).side_file("tokenizer.json"); });
  return true;
}

bool adapter_config(std::string_view input) {
  const Folder folder(input);
  const std::optional<Checkpoint> model = opened(folder.path() / "model.safetensors");
  std::optional<Adapter> adapter;
  if (!model || !succeeds([&] { adapter = open_adapter(folder.path()); })) return false;
  is_granted([&] { models::load_decoder(*model, kSmallLoad).attach(*adapter, kSmallLoad); });
  return is_granted([&] { model->merge_lora(*adapter).load(kSmallLoad); });
}

/// Either format, for a model of one matrix and a stack of two.
bool imatrix(std::string_view input) {
  const Folder folder(bundle({{"imatrix", std::string(input)}}));
  TensorMap weights;
  for (const auto& [name, shape] : {std::pair{"blk.0.attn_q.weight", Shape{2, 32}},
                                    std::pair{"blk.0.ffn_up_exps.weight", Shape{2, 2, 32}}}) {
    Tensor tensor = Tensor::empty(DType::F32, shape);
    auto* values = reinterpret_cast<float*>(tensor.data());
    std::iota(values, values + tensor.elements(), -20.0F);
    weights.emplace(name, std::move(tensor));
  }
  std::optional<Checkpoint> quantized;
  const QuantizeOptions options{.imatrix = folder.path() / "imatrix"};
  if (!is_granted([&] { quantized = open(weights).quantize("Q4_0", options); })) return false;
  quantized->load(kSmallLoad);  // A matrix that is accepted must not make the encoding fail.
  return true;
}

constexpr std::array kTargets{
    Target{"safetensors", safetensors},
    Target{"npy", npy},
    Target{"zip", zip},
    Target{"pickle", pickle},
    Target{"gguf", gguf},
    Target{"onnx", onnx},
    Target{"shard_index", shard_index},
    Target{"training", training},
    Target{"model_config", model_config},
    Target{"schemes", schemes},
    Target{"adapter_config", adapter_config},
    Target{"tokenizer", tokenizer},
    Target{"imatrix", imatrix},
#ifdef LOADSTONE_REMOTE
    Target{"http_response", http_response},
    Target{"hub_listing", hub_listing},
    Target{"hub_address", hub_address},
    Target{"s3_xml", s3_xml},
#endif
};

}  // namespace

std::span<const Target> targets() { return kTargets; }

}  // namespace loadstone::fuzz
