#include "models/gguf/config_maker.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "loadstone/text.h"
#include "models/blocks/decoder.h"
#include "models/formula.h"
#include "models/gguf/fused_modules.h"
#include "models/gguf/key_writer.h"
#include "models/gguf/layer_keys.h"
#include "models/gguf/rope_keys.h"
#include "models/module_names.h"
#include "models/rope.h"
#include "models/tokenizer/tokenizer.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::models::gguf {
namespace {

[[noreturn]] void refuse_unknown_architecture(const ModelKeys& file) {
  std::set<std::string_view> names;
  for (const Family& each : families()) names.insert(each.llama_cpp.name);
  fail(ErrorCode::Unsupported, "{}: {} is {}, and the architectures are {}",
       file.checkpoint().name(), schemes::kGgufArchitecture, in_quotes(file.architecture()),
       fmt::join(names, ", "));
}

/// Ollama keeps a vision tower in the model's own file. `from_gguf` warns that it is left out.
bool is_of_a_tower(std::string_view key) {
  key.remove_prefix(key.find('.') + 1);
  return key.starts_with("vision.") || key.starts_with("mm.") || key.starts_with("audio.");
}

bool has_bias(const Checkpoint& file, const Slot& slot) {
  const ModuleNames names = ModuleNames::in_gguf();
  const FusedModule* fused = fused_module_with(slot.row->role);
  return file.contains(names.bias(slot)) ||
         (fused != nullptr && file.contains(names.in_body(fused->gguf, slot.layer) + ".bias"));
}

}  // namespace

Hyperparameters MadeConfig::hyperparameters(const std::string& file) const {
  return Hyperparameters(*family, formats::Settings::parse(json, file))
      .with_draft_layers(draft_layers);
}

MadeConfig make_config(const Checkpoint& model) {
  const Family* family = ModelKeys(model).family();
  const ModelKeys file(model);
  if (family == nullptr) refuse_unknown_architecture(file);
  if (family->llama_cpp.comes_back_as.empty()) return ConfigMaker(file, *family).make();
  // The keys that only this family has are for images.
  const Family& text = *find_family(family->llama_cpp.comes_back_as);
  for (const KeyRow& row : family->keys) file.pass_over(row.gguf);
  file.pass_over(kRopeSections);
  return ConfigMaker(file, text).make();
}

ConfigMaker::ConfigMaker(const ModelKeys& file, const Family& family)
    : file_(file), made_{&family} {
  const std::int64_t blocks = file.size(keys::kLayers.gguf);
  if (blocks > std::ssize(file.checkpoint().infos())) {
    file.refuse(keys::kLayers.gguf, "more than there are tensors");
  }
  if (family.key(keys::kDraftLayers.key) != nullptr) {
    made_.draft_layers = static_cast<int>(file.size(kDraftLayerCount, 0, 0));
    if (made_.draft_layers >= blocks) file.refuse(kDraftLayerCount, "which leaves no other layer");
    (*this)[keys::kDraftLayers.key] = made_.draft_layers;
  }
  (*this)[keys::kLayers.key] = layers_ = static_cast<int>(blocks) - made_.draft_layers;
}

MadeConfig ConfigMaker::make() && {
  const Checkpoint& model = file_.checkpoint();
  json_["model_type"] = family().model_types.back();
  const DTypeInfo& type = dtype_info(engine::main_dtype(model.infos()).value_or(DType::F32));
  json_["dtype"] = type.kind == DTypeKind::Float ? type.long_name : "float32";
  if (!family().has_experts() && file_.number(keys::kExperts.gguf).value_or(0) != 0) {
    file_.refuse(keys::kExperts.gguf, "and this family has no experts", ErrorCode::Unsupported);
  }
  add_class();
  add_token_ids();
  if (family().llama_cpp.read != nullptr) family().llama_cpp.read(*this);
  for (const KeyRow& row : family().keys) add_row(row);
  add_what_tensors_tell();
  add_attention();
  if (has_rope(family())) read_rope(*this);
  read_layer_types(*this);
  made_.json = json_.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';

  check_derived_rows(made_.hyperparameters(model.name()));
  std::vector<std::string> unread = file_.unread();
  std::erase_if(unread, is_of_a_tower);
  if (!unread.empty()) {
    made_.warnings.push_back(
        {WarningCode::Ignored,
         fmt::format("{}: these keys are not understood, so the config lacks what they say: {}",
                     model.name(), listed(unread))});
  }
  return std::move(made_);
}

ConfigMaker::Json& ConfigMaker::operator[](std::string_view key) {
  const KeyRow* row = family().key(key);
  return json_[std::string(row != nullptr ? row->spelling() : key)];
}

std::int64_t ConfigMaker::size(std::string_view key) {
  const KeyRow& row = *family().key(key);
  const auto found = json_.find(std::string(row.spelling()));
  if (found != json_.end()) return found->is_null() ? 0 : found->get<std::int64_t>();
  return evaluate(row.formula.empty() ? row.fallback : row.formula,
                  std::bind_front(&ConfigMaker::size, this));
}

std::int64_t ConfigMaker::same_size(const KeyRow& row,
                                    std::optional<std::int64_t> otherwise) const {
  const std::int64_t size = file_.size(row.gguf, otherwise, row.type == KeyType::Count ? 0 : 1);
  for (const std::string_view repeat : row.gguf_repeats) {
    if (repeat.empty() || file_.size(repeat, size) == size) continue;
    file_.refuse(repeat, fmt::format("not the {} of {}", size, row.gguf), ErrorCode::Unsupported);
  }
  return size;
}

bool ConfigMaker::has_module(std::string_view role, int layer) const {
  const TensorRow* row = family().tensor(role);
  return row != nullptr && file_.checkpoint().contains(ModuleNames::in_gguf().weight({row, layer}));
}

std::int64_t ConfigMaker::rows_of(std::string_view role) const {
  const Shape& shape =
      file_.checkpoint().info(ModuleNames::in_gguf().weight({family().tensor(role)})).shape;
  return shape.size() < 2 ? 1 : shape.front();  // ggml drops a first axis of length 1.
}

std::optional<std::vector<float>> ConfigMaker::spend_tensor(const std::string& name,
                                                            std::int64_t length) {
  const Checkpoint& model = file_.checkpoint();
  if (!model.contains(name)) return std::nullopt;
  if (length < 1 || model.info(name).shape != Shape{length}) {
    fail(ErrorCode::Unsupported, "{}: tensor {}: its shape is {}, and the rope turns {} pairs",
         model.name(), in_quotes(name), to_string(model.info(name).shape), length);
  }
  made_.spent_tensors.push_back(name);
  const Tensor values = model.load(name, {.dtype = DType::F32});
  return std::vector(values.span<float>().begin(), values.span<float>().end());
}

void ConfigMaker::add_row(const KeyRow& row) {
  if (row.place == KeyPlace::Derived || json_.contains(std::string(row.spelling()))) return;
  Json value = read_row(row);
  if (value.is_null()) return;
  (row.place == KeyPlace::Rope ? rope_[std::string(row.key)] : (*this)[row.key]) = std::move(value);
}

/// Null leaves the key to its default.
ConfigMaker::Json ConfigMaker::read_row(const KeyRow& row) {
  const auto evaluated = [&](std::string_view formula) {
    return evaluate(formula, std::bind_front(&ConfigMaker::size, this));
  };
  if (!row.gguf_rows_of.empty()) {
    file_.pass_over(row.gguf);
    return rows_of(row.gguf_rows_of);
  }
  if (row.gguf.empty()) {
    if (row.in_llama_cpp.empty() || row.in_llama_cpp == row.fallback) return nullptr;
    return row.is_whole() ? Json(evaluated(row.in_llama_cpp)) : Json::parse(row.in_llama_cpp);
  }
  if (!file_.has(row.gguf) && !row.gguf_fallback.empty()) {
    file_.pass_over(row.gguf);
    return Json::parse(row.gguf_fallback);
  }
  if (row.is_whole()) {
    const bool has_formula = !row.formula.empty() && file_.find(row.gguf) == nullptr;
    return same_size(row, has_formula ? std::optional(evaluated(row.formula)) : std::nullopt);
  }
  if (file_.find(row.gguf) == nullptr) file_.refuse(row.gguf, "and the model needs it");
  return row.type == KeyType::Flag ? Json(*file_.flag(row.gguf)) : Json(*file_.number(row.gguf));
}

/// Sets the flags that give a model its head, a bias or a module.
void ConfigMaker::add_what_tensors_tell() {
  if (family().tensor(kHeadRole) != nullptr) (*this)[keys::kTied.key] = !has_module(kHeadRole, -1);
  std::map<const KeyRow*, bool> flags;
  for (const TensorRow& row : family().tensors) {
    for (const int layer : {0, layers_ - 1}) {
      if (!row.bias.empty() && row.bias != kAlwaysBiased) {
        flags[family().key(row.bias)] |= has_bias(file_.checkpoint(), {&row, layer});
      }
      if (!row.needs.empty() && !family().key(row.needs)->is_whole()) {
        flags[family().key(row.needs)] |= has_module(row.role, layer);
      }
    }
  }
  for (const auto& [row, is_set] : flags) {
    if (is_set != (row->fallback == "true")) (*this)[row->key] = is_set;
  }
}

void ConfigMaker::add_attention() {
  using namespace keys;
  if (family().key(kScoreScalar.key) != nullptr) {
    (*this)[kScoreScalar.key] = score_scalar(
        family(), layers_, size(kHiddenSize.key) / size(kHeads.key), size(kHeadDim.key));
  }
  if (!file_.was_read(kScoreScale) && file_.number(kScoreScale).value_or(0) != 0) {
    file_.refuse(kScoreScale, "which no config can say", ErrorCode::Unsupported);
  }
  if (file_.flag(kCausal).value_or(family().is_causal) != family().is_causal) {
    file_.refuse(kCausal, family().is_causal ? "so it is no decoder" : "so it is no encoder",
                 ErrorCode::Unsupported);
  }
}

void ConfigMaker::add_class() {
  made_.pooling = read_pooling(file_);
  json_["architectures"] = Json::array({family().usual_class});
  if (!has_module(kClassifierRole, -1)) return;
  if (ranks_by_tokens(family(), made_.pooling)) {
    made_.spent_tensors.push_back(
        ModuleNames::in_gguf().weight({family().tensor(kClassifierRole)}));
    json_["_name_or_path"] = fmt::format("{}-Reranker", family().title);  // So that it ranks again.
    return;
  }
  json_["architectures"][0] = fmt::format("{}ForSequenceClassification", family().class_stem());
  const std::vector<std::string>& labels = made_.pooling.labels;
  const std::int64_t count = rows_of(kClassifierRole);
  if (count != std::max<std::int64_t>(std::ssize(labels), 1)) {
    file_.refuse(kLabels, fmt::format("and the classifier has {} rows", count));
  }
  for (std::int64_t i = 0; i < count; ++i) {
    json_["id2label"][std::to_string(i)] = labels.empty() ? "LABEL_0" : labels[i];
  }
}

void ConfigMaker::add_token_ids() {
  const Metadata& metadata = file_.checkpoint().metadata();
  const auto id_of = [&](const char* role) -> Json {
    const auto found = metadata.find(fmt::format("tokenizer.ggml.{}_token_id", role));
    if (found == metadata.end()) return nullptr;
    const auto* id = std::get_if<std::uint32_t>(&found->second.value());
    return id != nullptr && *id < rows_of(kEmbeddingRole) ? Json(*id) : Json();
  };
  json_["bos_token_id"] = id_of("bos");
  std::vector<std::int64_t> stops = tokenizer::stop_token_ids(metadata);
  std::erase_if(stops, [&](std::int64_t id) { return id >= rows_of(kEmbeddingRole); });
  json_["eos_token_id"] = stops.empty() ? Json() : Json(stops.front());
  if (stops.size() > 1) json_["eos_token_id"] = stops;
  json_["pad_token_id"] = id_of("padding");
}

/// A size that follows from the config must be the one that the file gives llama.cpp.
void ConfigMaker::check_derived_rows(const Hyperparameters& model) const {
  for (const KeyRow& row : family().keys) {
    if (row.place != KeyPlace::Derived || row.gguf.empty() || file_.was_read(row.gguf)) continue;
    const std::int64_t wanted = model.size_of(row);
    if (same_size(row, wanted) == wanted) continue;
    file_.refuse(row.gguf, fmt::format("and the other keys make it {}", wanted),
                 ErrorCode::Unsupported);
  }
}

}  // namespace loadstone::models::gguf
