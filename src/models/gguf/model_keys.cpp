#include "models/gguf/model_keys.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/messages.h"
#include "core/strings.h"
#include "models/blocks/keys.h"
#include "models/model.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::models::gguf {
namespace {

using schemes::kGgufArchitecture;

std::string text_at(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : found->second.text();
}

/// NaN for anything but a number.
double number_in(const MetadataValue& value) {
  const MetadataValue::Variant& held = value.value();
  if (std::holds_alternative<std::string>(held) ||
      std::holds_alternative<MetadataValue::List>(held)) {
    return NAN;
  }
  const auto* single = std::get_if<float>(&held);
  const std::string text = single != nullptr ? fmt::format("{}", *single) : value.text();
  return parse_real<double>(text).value_or(NAN);
}

bool is_whole_from(double number, std::int64_t least) {
  return number == std::floor(number) && number >= static_cast<double>(least) &&
         number <= INT32_MAX;
}

/// A count that a model gives once or for each layer. It is `otherwise` if the key is missing or
/// holds no count.
std::int64_t count_in_first_layer(const Metadata& metadata, const std::string& key,
                                  std::int64_t otherwise) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return otherwise;
  const auto* layers = std::get_if<MetadataValue::List>(&found->second.value());
  const double count =
      number_in(layers != nullptr && !layers->empty() ? layers->front() : found->second);
  return is_whole_from(count, 0) ? static_cast<std::int64_t>(count) : otherwise;
}

/// The architectures of no known family that llama.cpp takes for 70B at this number of layers.
constexpr std::array<std::pair<std::string_view, int>, 3> kOtherLayersOf70b{
    {{"deci", 80}, {"olmo", 80}, {"jais2", 68}}};

}  // namespace

std::string whole_key(std::string_view architecture, std::string_view key) {
  return key.starts_with("tokenizer.") ? std::string(key) : fmt::format("{}.{}", architecture, key);
}

void add_traits(const Metadata& metadata, schemes::ModelTraits& traits) {
  const std::string architecture = text_at(metadata, kGgufArchitecture);
  const auto count_of = [&](const KeyRow& row, std::int64_t otherwise) {
    return count_in_first_layer(metadata, whole_key(architecture, row.gguf), otherwise);
  };
  traits.experts = count_of(keys::kExperts, 0);
  const std::int64_t heads = count_of(keys::kHeads, 1);
  const std::int64_t key_heads = count_of(keys::kKeyHeads, heads);
  traits.queries_per_key = key_heads == 0 ? 0 : heads / key_heads;
  if (const auto found = metadata.find(whole_key(architecture, "logit_scale"));
      found != metadata.end()) {
    // Some architectures multiply by it and others divide, but all make their logits smaller.
    const double scale = number_in(found->second);
    if (scale > 0) traits.logit_divisor = std::max(scale, 1 / scale);
  }
  traits.is_falcon = architecture == "falcon";
  if (const Family* family = find_family(architecture)) {
    const InLlamaCpp& facts = family->llama_cpp;
    traits.is_70b = facts.layers_of_70b != 0 && traits.layers == facts.layers_of_70b &&
                    (!facts.only_grouped_queries_are_70b || heads != key_heads);
  } else {
    traits.is_70b = std::ranges::count(kOtherLayersOf70b, std::pair<std::string_view, int>(
                                                              architecture, traits.layers)) != 0;
  }
}

ModelKeys::ModelKeys(Checkpoint model)
    : model_(std::move(model)), architecture_(text_at(model_.metadata(), kGgufArchitecture)) {
  if (is_gguf_model(model_)) return;
  fail(ErrorCode::Unsupported, "{}: it is no GGUF model, which has the key {} and the tensor {}",
       model_.name(), kGgufArchitecture, kEmbeddingTensor);
}

const Family* ModelKeys::family() const {
  if (const Family* chosen = chosen_family(model_)) return chosen;
  const Family* found = nullptr;
  for (const Family& each : families()) {
    const InLlamaCpp& facts = each.llama_cpp;
    if (facts.name != architecture_) continue;
    if (found == nullptr || (facts.describes != nullptr && facts.describes(*this))) found = &each;
  }
  return found;
}

bool ModelKeys::has(std::string_view key) const {
  const auto found = model_.metadata().find(whole_key(architecture_, key));
  return found != model_.metadata().end() && number_in(found->second) != 0;
}

const MetadataValue* ModelKeys::find(std::string_view key) const {
  const auto found = model_.metadata().find(*read_.insert(whole_key(architecture_, key)).first);
  return found == model_.metadata().end() ? nullptr : &found->second;
}

std::optional<double> ModelKeys::number(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value == nullptr) return std::nullopt;
  const double result = number_in(*value);
  if (!std::isfinite(result) || result < 0) refuse(key, "not a finite number from 0");
  return result;
}

std::optional<bool> ModelKeys::flag(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!std::holds_alternative<bool>(value->value())) refuse(key, "not true or false");
  return std::get<bool>(value->value());
}

std::int64_t ModelKeys::size(std::string_view key, std::optional<std::int64_t> otherwise,
                             std::int64_t least) const {
  const std::optional<double> value = number(key);
  if (!value && !otherwise) refuse(key, "and the model needs it");
  if (!value) return *otherwise;
  if (!is_whole_from(*value, least)) {
    refuse(key, fmt::format("not a whole number from {} to {}", least, grouped(INT32_MAX)));
  }
  return static_cast<std::int64_t>(*value);
}

std::vector<std::int64_t> ModelKeys::list(std::string_view key) const {
  const MetadataValue* value = find(key);
  const auto* items =
      value == nullptr ? nullptr : std::get_if<MetadataValue::List>(&value->value());
  std::vector<std::int64_t> numbers;
  for (std::size_t i = 0; items != nullptr && i < items->size(); ++i) {
    const bool* is_set = std::get_if<bool>(&(*items)[i].value());
    const double number = is_set != nullptr ? static_cast<double>(*is_set) : number_in((*items)[i]);
    if (!is_whole_from(number, 0)) refuse(key, "not a list of whole numbers");
    numbers.push_back(static_cast<std::int64_t>(number));
  }
  return numbers;
}

std::vector<std::int64_t> ModelKeys::by_layer(std::string_view key, int layers) const {
  std::vector<std::int64_t> sizes = list(key);
  if (sizes.empty()) sizes.assign(layers, size(key, {}, 0));
  if (std::ssize(sizes) != layers) refuse(key, fmt::format("not a list of {} layers", layers));
  return sizes;
}

std::vector<std::string> ModelKeys::unread() const {
  std::vector<std::string> names;
  for (const auto& [key, value] : model_.metadata()) {
    if (key.starts_with(architecture_ + '.') && !read_.contains(key)) names.push_back(key);
  }
  return names;
}

void ModelKeys::refuse(std::string_view key, std::string_view fault, ErrorCode code) const {
  const MetadataValue* value = find(key);
  std::string shown = value == nullptr ? "missing" : value->text();
  if (value != nullptr && (std::holds_alternative<std::string>(value->value()) ||
                           std::holds_alternative<MetadataValue::List>(value->value()))) {
    shown = in_quotes(shown);
  }
  fail(code, "{}: {} is {}, {}", model_.name(), whole_key(architecture_, key), shown, fault);
}

}  // namespace loadstone::models::gguf
