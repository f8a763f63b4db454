#include "models/model.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "loadstone/model_config.h"
#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"
#include "models/gguf/config_maker.h"
#include "models/guesses.h"
#include "schemes/ggml/ggml.h"
#include "schemes/marks.h"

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
    if (each.fits_config && queries != nullptr && (queries->bias == kAlwaysBiased) == qkv_bias &&
        (each.tensor("q_norm") != nullptr) == has(full, "q_norm") &&
        (each.tensor("mlp_output_norm") != nullptr) == has(full, "mlp_norm")) {
      return &each;
    }
  }
  return nullptr;
}

bool has_class(const Family& family, std::string_view name) {
  const auto begins = [&](std::string_view start) { return name.starts_with(start); };
  const std::string stem(family.class_stem());
  return name == family.usual_class || begins(stem + "For") || begins(stem + "Model") ||
         std::ranges::any_of(family.other_classes, begins);
}

schemes::WeightTraits traits_for(const std::optional<Slot>& slot, const std::string& name) {
  if (!slot) return guess_traits(name);
  // A row that GGUF splits has one class for three tensors, and llama-quantize tells them apart.
  return {.kind = slot->row->split ? guess_traits(name).kind : slot->row->kind,
          .layer = slot->layer,
          .is_linear_of_body = !slot->row->is_conv1d && !slot->row->is_head &&
                               !is_embedding_module(schemes::module_of(name))};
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
  const std::optional<std::string> type = config["model_type"].text();
  const std::vector<formats::Settings> classes =
      type ? std::vector<formats::Settings>() : config["architectures"].items();
  const Family* found = nullptr;
  for (const Family& each : families()) {
    const auto is_its_class = [&](const formats::Settings& entry) {
      return has_class(each, entry.text().value_or(""));
    };
    if (type ? std::ranges::count(each.model_types, *type) == 0
             : std::ranges::none_of(classes, is_its_class))
      continue;
    if (found == nullptr || (each.describes != nullptr && each.describes(config))) found = &each;
  }
  return found;
}

Checkpoint as_family(const Checkpoint& checkpoint, std::string_view name) {
  if (find_family(name) == nullptr) {
    std::vector<std::string_view> names;
    for (const Family& each : families()) names.push_back(each.name);
    fail(ErrorCode::InvalidArgument, "there is no architecture {}{}\n  the architectures are {}",
         in_quotes(name), did_you_mean(name, names), family_names());
  }
  const engine::Catalog& catalog = engine::Catalog::of(checkpoint);
  formats::Description description = catalog.origin().description;
  description.family = name;
  return catalog.view(std::move(description), catalog.entries());
}

const Family* chosen_family(const Checkpoint& checkpoint) {
  const std::string& name = engine::Catalog::of(checkpoint).origin().description.family;
  return name.empty() ? nullptr : find_family(name);
}

Model::Model(Checkpoint checkpoint)
    : checkpoint_(std::move(checkpoint)), is_gguf_(is_gguf_model(checkpoint_)) {
  try {
    resolve_family();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) throw;
    config_fault_ = std::current_exception();
  }
}

void Model::resolve_family() {
  if (is_gguf_) {
    family_ = gguf::ModelKeys(checkpoint_).family();
    return;
  }
  config_ = catalog().origin().config();
  const std::optional<std::string> type = config_ ? (*config_)["model_type"].text() : std::nullopt;
  model_type_ = type.value_or("");
  family_ = chosen_family(checkpoint_);
  if (family_ == nullptr && config_) family_ = family_in(*config_);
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
  const std::optional<std::string> type =
      config() ? (*config())["model_type"].text() : std::nullopt;
  const Family* named = type ? find_family(*type) : family_;
  const bool is_text_decoder =
      named != nullptr && named->fits_config && type == named->model_types.back();
  return is_text_decoder || (named != nullptr && !type) ? std::string(named->name) : type;
}

const Hyperparameters& Model::hyperparameters() const {
  if (hyperparameters_) return *hyperparameters_;
  if (is_gguf_) {
    return hyperparameters_.emplace(
        gguf::make_config(checkpoint_).hyperparameters(checkpoint_.name()));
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
  return slot_of_tensor(family_->tensors, is_gguf_ ? name : bare(name), is_gguf_);
}

schemes::WeightTraits Model::traits_of(const std::string& name) const {
  const std::optional<Slot> slot = slot_of(name);
  schemes::WeightTraits traits = traits_for(slot, name);
  for (std::size_t i = 0; !slot && family_ != nullptr && i < family_->extras.size(); ++i) {
    const Extras& extras = family_->extras[i];
    traits.is_vision |=
        extras.what == kVisionTower && Selector(extras.globs)(TensorInfo{.name = name});
  }
  traits.is_tower |= traits.is_vision;
  if (!slot && has_conv1d_layers(model_type_) && is_named_as_conv1d(schemes::module_of(name)))
    traits.is_linear_of_body = false;
  return traits;
}

schemes::WeightTraits traits_in_gguf(const Family* family, const std::string& name) {
  return traits_for(family ? slot_of_tensor(family->tensors, name, true) : std::nullopt, name);
}

schemes::ModelTraits Model::traits() const {
  schemes::ModelTraits traits{
      .dtype = engine::main_float_dtype(checkpoint_.infos()).value_or(DType::F32)};
  std::set<int> with_values;
  std::set<std::tuple<WeightClass, int, std::string>> matrices;
  for (const TensorInfo& info : checkpoint_.infos()) {
    const schemes::WeightTraits weight = traits_of(info.name);
    traits.layers = std::max(traits.layers, weight.layer + 1);
    traits.stores_head |= weight.kind == WeightClass::Head;
    if (weight.kind == WeightClass::Values) with_values.insert(weight.layer);
    if (is_gguf_ && !schemes::ggml_needs_f32(info, weight.kind)) {
      matrices.emplace(weight.kind, weight.layer, info.name);
    }
  }
  traits.layers_with_values.assign(with_values.begin(), with_values.end());
  std::map<WeightClass, std::int64_t> seen;
  for (const auto& [kind, layer, name] : matrices) traits.places_in_class[name] = seen[kind]++;
  gguf::add_traits(checkpoint_.metadata(), traits);
  return traits;
}

std::vector<Extras> Model::extras() const {
  std::vector<Extras> all = family_ != nullptr ? family_->extras : std::vector<Extras>();
  all.push_back(vision_tower());
  if (std::ranges::any_of(checkpoint_.infos(), schemes::is_quantized) && !is_gguf_)
    all.push_back({schemes::cache_scale_globs(), "the scales of a quantised KV cache"});
  return all;
}

std::string Model::bare(std::string name) const {
  name = bare_name(names_.without_prefix(std::move(name)), model_type_);
  return family_ == nullptr ? name : with_hub_module(family_->tensors, std::move(name));
}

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
