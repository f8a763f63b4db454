#include "models/model.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "loadstone/model_config.h"
#include "models/common_blocks.h"
#include "models/common_keys.h"
#include "models/gguf/config_json.h"
#include "models/gguf/keys.h"
#include "models/guesses.h"
#include "schemes/ggml.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

/// Tells apart the decoders of Llama's shape by the modules of their first layer.
const Family* family_of_tensors(const Checkpoint& checkpoint) {
  const TensorRows plain = llama_rows({});
  const TensorRows full = llama_rows({.qk_norm = true, .sandwich_norms = true});
  const std::vector<std::string> all = checkpoint.names();
  const ModuleNames names = ModuleNames::found_in(all, plain, kUsualBodyPrefix);
  const auto has = [&](const TensorRows& rows, std::string_view role) {
    const std::string start = names.module({find_role(rows, role), 0}) + '.';
    return std::ranges::any_of(all,
                               [&](const std::string& name) { return name.starts_with(start); });
  };
  const auto has_bias = [&](std::string_view role) {
    return checkpoint.contains(names.bias({find_role(plain, role), 0}));
  };
  for (const char* role : {"attention_norm", "mlp_norm", "q_proj", "gate_proj"}) {
    if (!has(plain, role)) return nullptr;
  }
  if (has_bias("attention_norm")) return nullptr;
  // A config's `attention_bias` gives all four projections one.
  const bool qkv_bias = has_bias("q_proj") && !has_bias("o_proj");
  for (const Family& each : families()) {
    const TensorRow* queries = each.tensor("q_proj");
    if (each.is_decoder && queries != nullptr && (queries->bias == kAlwaysBiased) == qkv_bias &&
        (each.tensor("q_norm") != nullptr) == has(full, "q_norm") &&
        (each.tensor("mlp_output_norm") != nullptr) == has(full, "mlp_norm")) {
      return &each;
    }
  }
  return nullptr;
}

schemes::WeightTraits traits_for(const std::optional<Slot>& slot, const std::string& name) {
  return slot ? schemes::WeightTraits{slot->row->kind, slot->layer} : guess_traits(name);
}

}  // namespace

bool is_gguf_model(const Checkpoint& checkpoint) {
  // Another format may have a GGUF's names, but has its metadata only as text.
  const formats::Description& description = engine::Catalog::of(checkpoint).origin().description;
  return (description.format == "gguf" || description.needs_f32) &&
         checkpoint.metadata().contains(schemes::kGgufArchitecture) &&
         checkpoint.contains(gguf::kEmbeddingTensor);
}

const Family* family_in(const formats::Settings& config) {
  if (const std::optional<std::string> type = config["model_type"].text()) {
    const auto found = std::ranges::find_if(families(), [&](const Family& each) {
      return std::ranges::count(each.model_types, *type) != 0;
    });
    return found == families().end() ? nullptr : &*found;
  }
  for (const formats::Settings& entry : config["architectures"].items()) {
    const std::string class_name = entry.text().value_or("");
    for (const Family& each : families()) {
      for (const std::string_view prefix : each.class_prefixes) {
        if (class_name.starts_with(prefix)) return &each;
      }
    }
  }
  return nullptr;
}

Model::Model(Checkpoint checkpoint)
    : checkpoint_(std::move(checkpoint)), is_gguf_(is_gguf_model(checkpoint_)) {
  if (is_gguf_) {
    family_ = gguf::family_named_in(checkpoint_.metadata());
    return;
  }
  try {
    resolve_family();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) throw;
    config_fault_ = std::current_exception();
  }
}

void Model::resolve_family() {
  config_ = catalog().origin().config();
  const std::optional<std::string> type = config_ ? (*config_)["model_type"].text() : std::nullopt;
  model_type_ = type.value_or("");
  if (config_) family_ = family_in(*config_);
  if (family_ == nullptr && !type) family_ = family_of_tensors(checkpoint_);
  if (family_ == nullptr) return;
  if (!type) model_type_ = family_->model_types.back();
  names_ = ModuleNames::found_in(checkpoint_.names(), family_->tensors, family_->body_prefix,
                                 model_type_);
}

const std::optional<formats::Settings>& Model::config() const {
  if (config_fault_) std::rethrow_exception(config_fault_);
  return config_;
}

std::optional<std::string> Model::architecture() const {
  if (is_gguf_) return checkpoint_.metadata().at(schemes::kGgufArchitecture).text();
  if (family_ != nullptr) return std::string(family_->name);
  return config() ? (*config())["model_type"].text() : std::nullopt;
}

const Hyperparameters& Model::hyperparameters() const {
  if (hyperparameters_) return *hyperparameters_;
  if (is_gguf_) {
    const std::string json = gguf::config_json(checkpoint_);  // It refuses an unknown family.
    return hyperparameters_.emplace(*family_, formats::Settings::parse(json, checkpoint_.name()));
  }
  if (!config()) {
    fail(ErrorCode::FileNotFound,
         "{}: there is no config.json with it, and tensors do not tell a model's rope or heads; "
         "open the model's folder, or give a config",
         checkpoint_.name());
  }
  if (family_ == nullptr) refuse_unknown_family(*config_);
  return hyperparameters_.emplace(*family_, *config_);
}

std::optional<Slot> Model::slot_of(const std::string& name) const {
  if (family_ == nullptr) return std::nullopt;
  const std::string own = is_gguf_ ? name : bare(name);
  return slot_named(family_->tensors, schemes::module_of(own), is_gguf_);
}

schemes::WeightTraits Model::traits_of(const std::string& name) const {
  return traits_for(slot_of(name), name);
}

schemes::WeightTraits traits_in_gguf(const Family* family, const std::string& name) {
  return traits_for(
      family ? slot_named(family->tensors, schemes::module_of(name), true) : std::nullopt, name);
}

schemes::ModelTraits Model::traits() const {
  schemes::ModelTraits traits{
      .dtype = engine::main_float_dtype(checkpoint_.infos()).value_or(DType::F32)};
  for (const TensorInfo& info : checkpoint_.infos()) {
    const schemes::WeightTraits weight = traits_of(info.name);
    traits.layers = std::max(traits.layers, weight.layer + 1);
    traits.stores_head |= weight.kind == WeightClass::Head;
  }
  gguf::add_traits(checkpoint_.metadata(), traits);
  return traits;
}

std::vector<Extras> Model::extras() const {
  std::vector<Extras> all = family_ != nullptr ? family_->extras : std::vector<Extras>();
  all.push_back(vision_tower());
  return all;
}

std::string Model::bare(std::string name) const { return bare_name(std::move(name), model_type_); }

std::optional<std::string> Model::find(const std::string& name) const {
  if (checkpoint_.contains(name)) return name;
  for (std::size_t i = by_bare_name_.size(); i < checkpoint_.size(); ++i) {
    by_bare_name_.emplace(bare(catalog().info(i).name), i);
  }
  std::vector<std::string> found;
  for (auto [entry, end] = by_bare_name_.equal_range(bare(name)); entry != end; ++entry) {
    found.push_back(catalog().info(entry->second).name);
  }
  if (found.size() > 1) {
    fail(ErrorCode::DuplicateName, "{}: {} could be any of {}", checkpoint_.name(), in_quotes(name),
         listed(found));
  }
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::optional<std::string> detect_architecture(const Checkpoint& checkpoint) {
  return Model(checkpoint).architecture();
}

void refuse_unknown_family(const formats::Settings& config) {
  config["model_type"].refuse("and the architectures are " + family_names(),
                              ErrorCode::Unsupported);
}

}  // namespace loadstone::models
