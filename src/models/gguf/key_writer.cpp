#include "models/gguf/key_writer.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "models/blocks/keys.h"
#include "models/gguf/layer_keys.h"
#include "models/gguf/rope_keys.h"
#include "models/rope.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::models::gguf {
namespace {

constexpr std::int64_t kMostLlamaCppLayers = 512;
constexpr std::int64_t kMostLlamaCppExperts = 512;

void check_fixed_row(const KeyWriter& file, const KeyRow& row) {
  const Hyperparameters& model = file.model();
  const std::string given =
      row.is_whole() ? std::to_string(model.size(row.key)) : model.or_default(row.key).json();
  const std::string fixed = row.is_whole() ? std::to_string(model.evaluate(row.in_llama_cpp))
                                           : std::string(row.in_llama_cpp);
  if (nlohmann::json::parse(same_activation(given)) ==
      nlohmann::json::parse(same_activation(fixed)))
    return;
  file.refuse(fmt::format("{} is {}", row.spelling(), given),
              fmt::format("always uses {}", row.in_llama_cpp));
}

void write_row(KeyWriter& file, const KeyRow& row) {
  const Hyperparameters& model = file.model();
  for (const std::string_view key : {row.gguf, row.gguf_repeats[0], row.gguf_repeats[1]}) {
    if (key.empty()) continue;
    if (row.is_whole()) {
      file.set_size(key, model.size_of(row));
    } else if (row.type == KeyType::Flag) {
      file.set(key, model.flag(row.key));
    } else if (const std::optional<double> number = model.or_default(row.key).number()) {
      file.set_number(key, *number);
    }
  }
}

void check_sizes(const KeyWriter& file) {
  const Hyperparameters& model = file.model();
  if (model.layer_count() > kMostLlamaCppLayers) {
    file.refuse(fmt::format("num_hidden_layers is {}", model.layer_count()),
                fmt::format("has at most {}", kMostLlamaCppLayers));
  }
  if (model.expert_count() > kMostLlamaCppExperts) {
    file.refuse(fmt::format("there are {} experts", model.expert_count()),
                fmt::format("has at most {}", kMostLlamaCppExperts));
  }
}

void check_score_scalar(const KeyWriter& file) {
  const Hyperparameters& model = file.model();
  const std::optional<double> given = positive(model.or_default(keys::kScoreScalar.key));
  if (!given) return;
  const auto used = static_cast<double>(score_scalar(model.family(), model.layer_count(),
                                                     model.evaluate(keys::kHiddenSizePerHead),
                                                     model.size(keys::kHeadDim.key)));
  if (*given == used) return;
  file.refuse(fmt::format("{} is {}", keys::kScoreScalar.key, *given),
              fmt::format("uses {} for a model of these sizes", used));
}

}  // namespace

std::string_view same_activation(std::string_view quoted) {
  constexpr std::array<std::string_view, 3> kGelus{R"("gelu_new")", R"("gelu_pytorch_tanh")",
                                                   R"("gelu_fast")"};
  if (std::ranges::count(kGelus, quoted) != 0) return R"("gelu")";
  return quoted == R"("swish")" ? R"("silu")" : quoted;
}

void KeyWriter::set(std::string_view key, MetadataValue value) {
  written_.metadata[whole_key(llama_cpp().name, key)] = std::move(value);
}

void KeyWriter::set_size(std::string_view key, std::int64_t size) {
  set(key, static_cast<std::uint32_t>(size));
}

void KeyWriter::set_by_layer(std::string_view key,
                             const std::function<std::int64_t(int)>& size_in) {
  MetadataValue::List sizes;
  for (int layer = 0; layer < model_.layer_count(); ++layer) {
    sizes.emplace_back(static_cast<std::int32_t>(size_in(layer)));
  }
  if (std::ranges::count(sizes, sizes.front()) == std::ssize(sizes))
    return set_size(key, size_in(0));
  set(key, std::move(sizes));
}

void KeyWriter::erase(std::string_view key) {
  written_.metadata.erase(whole_key(llama_cpp().name, key));
}

void KeyWriter::add_tensor(const std::string& name, std::span<const float> values) {
  const Tensor tensor = Tensor::empty(DType::F32, {std::ssize(values)});
  std::ranges::copy(values, tensor.span<float>().begin());
  written_.tensors.emplace(name, tensor);
}

std::string KeyWriter::difference(std::string_view claim, std::string_view instead) const {
  return fmt::format("{}: {}, and llama.cpp's {} {}", model_.text_config().file(), claim,
                     llama_cpp().name, instead);
}

void KeyWriter::refuse(std::string_view claim, std::string_view instead) const {
  throw Error(ErrorCode::Unsupported, difference(claim, instead));
}

void KeyWriter::warn(std::string_view claim, std::string_view instead) {
  written_.warnings.push_back(
      {WarningCode::Nonstandard, difference(claim, instead) + ", so its results can differ"});
}

void KeyWriter::warn_or_refuse(bool warns, std::string_view claim, std::string_view instead) {
  if (!warns) refuse(claim, instead);
  warn(claim, instead);
}

WrittenConfig write_config(const Hyperparameters& model) {
  const Family& family = model.family();
  KeyWriter file(model);
  check_sizes(file);
  for (const KeyRow& row : family.keys) {
    if (!row.in_llama_cpp.empty()) check_fixed_row(file, row);
    write_row(file, row);
  }
  check_score_scalar(file);
  if (!family.is_causal) file.set(kCausal, false);
  if (model.draft_layers() != 0) {
    file.set_size(keys::kLayers.gguf, model.layer_count() + model.draft_layers());
    file.set_size(kDraftLayerCount, model.draft_layers());
  }
  if (has_rope(family)) write_rope(file);
  write_layer_types(file);
  if (family.llama_cpp.write != nullptr) family.llama_cpp.write(file);
  WrittenConfig written = std::move(file).finish();
  written.metadata[schemes::kGgufArchitecture] = family.llama_cpp.name;
  return written;
}

}  // namespace loadstone::models::gguf
