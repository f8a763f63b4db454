#include "models/gguf/keys.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/messages.h"
#include "models/common_keys.h"
#include "models/model.h"
#include "schemes/ggml.h"

namespace loadstone::models::gguf {

namespace {

using schemes::kGgufArchitecture;

std::string text_at(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : found->second.text();
}

}  // namespace

const Family* family_named_in(const Metadata& metadata) {
  const auto found = std::ranges::find(families(), text_at(metadata, kGgufArchitecture),
                                       [](const Family& each) { return each.llama_cpp.name; });
  return found == families().end() ? nullptr : &*found;
}

void add_traits(const Metadata& metadata, schemes::ModelTraits& traits) {
  const auto text_of = [&](const KeyRow& row) {
    return text_at(metadata, fmt::format("{}.{}", text_at(metadata, kGgufArchitecture), row.gguf));
  };
  const std::string experts = text_of(keys::kExperts);
  std::from_chars(experts.data(), experts.data() + experts.size(), traits.experts);
  const Family* family = family_named_in(metadata);
  traits.is_70b = family != nullptr && family->llama_cpp.layers_of_70b != 0 &&
                  traits.layers == family->llama_cpp.layers_of_70b &&
                  (!family->llama_cpp.only_grouped_queries_are_70b ||
                   text_of(keys::kHeads) != text_of(keys::kKeyHeads));
}

ModelKeys::ModelKeys(Checkpoint model)
    : model_(std::move(model)), family_(family_named_in(model_.metadata())) {
  if (!is_gguf_model(model_)) {
    fail(ErrorCode::Unsupported, "{}: it is no GGUF model, which has the key {} and the tensor {}",
         model_.name(), kGgufArchitecture, kEmbeddingTensor);
  }
  if (family_ != nullptr) return;
  std::string names;
  for (const Family& each : families())
    names.append(names.empty() ? "" : ", ").append(each.llama_cpp.name);
  fail(ErrorCode::Unsupported, "{}: {} is {}, and the architectures are {}", model_.name(),
       kGgufArchitecture, in_quotes(text_at(model_.metadata(), kGgufArchitecture)), names);
}

const MetadataValue* ModelKeys::find(std::string_view key) const {
  const auto found = model_.metadata().find(fmt::format("{}.{}", family_->llama_cpp.name, key));
  return found == model_.metadata().end() ? nullptr : &found->second;
}

std::optional<double> ModelKeys::number(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value == nullptr) return std::nullopt;
  const auto* single = std::get_if<float>(&value->value());
  const std::string text = single != nullptr ? fmt::format("{}", *single) : value->text();
  double result = NAN;
  if (!std::holds_alternative<std::string>(value->value())) {
    std::from_chars(text.data(), text.data() + text.size(), result);
  }
  if (!std::isfinite(result) || result < 0) refuse(key, "not a finite number from 0");
  return result;
}

std::int64_t ModelKeys::size(std::string_view key, std::optional<std::int64_t> otherwise) const {
  const std::optional<double> value = number(key);
  if (!value && !otherwise) refuse(key, "and the model needs it");
  if (!value) return *otherwise;
  if (*value != std::floor(*value) || *value < 1 || *value > INT32_MAX) {
    refuse(key, fmt::format("not a whole number from 1 to {}", grouped(INT32_MAX)));
  }
  return static_cast<std::int64_t>(*value);
}

void ModelKeys::refuse(std::string_view key, std::string_view fault, ErrorCode code) const {
  const MetadataValue* value = find(key);
  std::string shown = value == nullptr ? "missing" : value->text();
  if (value != nullptr && (std::holds_alternative<std::string>(value->value()) ||
                           std::holds_alternative<MetadataValue::List>(value->value()))) {
    shown = in_quotes(shown);
  }
  fail(code, "{}: {}.{} is {}, {}", model_.name(), family_->llama_cpp.name, key, shown, fault);
}

}  // namespace loadstone::models::gguf
