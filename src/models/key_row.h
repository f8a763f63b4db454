#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace loadstone::models {

class Hyperparameters;

enum class KeyType : std::uint8_t {
  Size,    ///< A whole number from 1, and U32 in GGUF.
  Count,   ///< The same from 0.
  Number,  ///< F32 in GGUF.
  Flag,
  Text,
  Json,  ///< A list or an object.
};

/// Where a config has a key. A multimodal config has a part for the text model.
enum class KeyPlace : std::uint8_t {
  Text,
  Whole,
  WholeOrText,
  Rope,     ///< Among the rope's parameters, or else beside them.
  Derived,  ///< No config has it: it is a size that follows from others.
};

/// One key of `config.json`. A family reads no key that it has no row for.
struct KeyRow {
  /// What formulas and `ModelWeights::hyperparameters` call it, which is the same in every family.
  std::string_view key;
  KeyType type = KeyType::Size;
  std::string_view fallback = "null";  ///< transformers' default, as JSON.
  /// The size, if the key is null or GGUF lacks it. See `evaluate`.
  std::string_view formula{};
  /// Stands in for a formula where none can say it.
  std::int64_t (*compute)(const Hyperparameters& model) = nullptr;
  /// The size in one layer, if layers differ.
  std::int64_t (*in_layer)(const Hyperparameters& model, int layer) = nullptr;
  std::string_view own_spelling{};    ///< What this family's configs call it, if not `key`.
  std::string_view other_spelling{};  ///< Read, and never written.
  KeyPlace place = KeyPlace::Text;

  /// After the architecture's name and a dot, unless it begins with `tokenizer.`.
  std::string_view gguf{};
  std::array<std::string_view, 2> gguf_repeats{};  ///< Further keys that must have the same value.
  /// The role whose number of rows gives the size in GGUF, whatever a key says.
  std::string_view gguf_rows_of{};
  /// What llama.cpp takes, as JSON, if a file lacks the key.
  std::string_view gguf_fallback{};
  /// The only value with which llama.cpp computes: a formula for a size, and otherwise JSON.
  std::string_view in_llama_cpp{};

  constexpr bool is_whole() const { return type == KeyType::Size || type == KeyType::Count; }
  constexpr std::string_view spelling() const { return own_spelling.empty() ? key : own_spelling; }

  template <class Field, class Value>
  constexpr KeyRow with(Field KeyRow::* field, Value value) const {
    KeyRow row = *this;
    row.*field = value;
    return row;
  }
  constexpr KeyRow with_default(std::string_view json) const {
    return with(&KeyRow::fallback, json);
  }
  constexpr KeyRow spelled(std::string_view own) const { return with(&KeyRow::own_spelling, own); }
  constexpr KeyRow in_gguf(std::string_view name) const { return with(&KeyRow::gguf, name); }
  constexpr KeyRow fixed_in_llama_cpp(std::string_view value) const {
    return with(&KeyRow::in_llama_cpp, value);
  }
};

using KeyRows = std::vector<KeyRow>;

constexpr KeyRow size_key(std::string_view key, std::string_view fallback,
                          std::string_view gguf = {}) {
  return {.key = key, .fallback = fallback, .gguf = gguf};
}

constexpr KeyRow flag_key(std::string_view key, std::string_view fallback) {
  return {.key = key, .type = KeyType::Flag, .fallback = fallback};
}

/// A key that llama.cpp cannot be told, and for which it computes with transformers' default.
constexpr KeyRow fixed_key(std::string_view key, KeyType type, std::string_view value) {
  return {.key = key, .type = type, .fallback = value, .in_llama_cpp = value};
}

constexpr KeyRow derived_key(std::string_view key, std::string_view formula,
                             std::string_view gguf = {}) {
  return {.key = key,
          .type = KeyType::Count,
          .formula = formula,
          .place = KeyPlace::Derived,
          .gguf = gguf};
}

/// A size that GGUF has a key for, and that no formula or engine asks for.
constexpr KeyRow gguf_size(std::string_view gguf, std::string_view formula) {
  return derived_key({}, formula, gguf);
}

}  // namespace loadstone::models
