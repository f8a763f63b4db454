#include "models/gguf/keys.h"

#include <charconv>
#include <cmath>

#include "core/messages.h"

namespace loadstone::models::gguf {

bool is_model(const Checkpoint& checkpoint) {
  return checkpoint.metadata().contains(kArchitecture) && checkpoint.contains(kEmbeddingTensor);
}

std::string architecture_name(const Checkpoint& model) {
  return model.metadata().at(kArchitecture).text();
}

Warning no_tokenizer_files(const Checkpoint& model) {
  return {WarningCode::Ignored,
          fmt::format("{}: its tokenizer is not made into files; take those of the original model",
                      model.name())};
}

ModelKeys::ModelKeys(Checkpoint model) : model_(std::move(model)) {
  if (!is_model(model_)) {
    fail(ErrorCode::Unsupported, "{}: it is no GGUF model, which has the key {} and the tensor {}",
         model_.name(), kArchitecture, kEmbeddingTensor);
  }
  architecture_ = find_architecture(architecture_name(model_));
  if (architecture_ == nullptr) {
    fail(ErrorCode::Unsupported, "{}: {} is {}, and the architectures are {}", model_.name(),
         kArchitecture, in_quotes(architecture_name(model_)), architecture_names());
  }
}

const MetadataValue* ModelKeys::find(std::string_view key) const {
  const auto found = model_.metadata().find(fmt::format("{}.{}", architecture_->name, key));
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
  fail(code, "{}: {}.{} is {}, {}", model_.name(), architecture_->name, key, shown, fault);
}

}  // namespace loadstone::models::gguf
