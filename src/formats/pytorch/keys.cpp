#include "formats/pytorch/keys.h"

#include "formats/pytorch/pickle_text.h"

namespace loadstone::formats::pytorch {
namespace {

using enum pickle::CallPart;
using pickle::Kind;
using pickle::Value;

constexpr std::size_t kMostParts = 16;
constexpr std::size_t kLongestPart = 4096;

/// numpy's integers and strings, which are what iterating over an array gives.
std::optional<std::string> numpy_scalar_text(const Value& dtype, const Value& stored) {
  const Value& content = stored.kind == Kind::Call ? stored[kArguments][0] : stored;
  if (content.text.size() > kLongestPart || dtype[kState][1].text == ">") return std::nullopt;
  const std::optional<std::string> bytes =
      content.kind == Kind::Text ? pickle::to_latin1(content.text) : std::string(content.text);
  if (!bytes || bytes->empty()) return std::nullopt;
  const std::string_view code = dtype[kArguments][0].text;
  if (code.starts_with('U')) return pickle::from_utf32(*bytes);
  if (bytes->size() > sizeof(std::int64_t)) return std::nullopt;
  if (code.starts_with('i')) return std::to_string(pickle::from_twos_complement(*bytes));
  if (!code.starts_with('u')) return std::nullopt;
  const std::string padded = *bytes + std::string(sizeof(std::int64_t) - bytes->size(), '\0');
  return std::to_string(static_cast<std::uint64_t>(pickle::from_twos_complement(padded)));
}

std::optional<std::string> plain_text(const Value& key) {
  if (key.is_string() || !key.text.empty()) return std::string(key.text);
  if (key.kind == Kind::Integer) return std::to_string(key.number);
  if (key.kind == Kind::Bool) return key.number != 0 ? "True" : "False";
  if (key.kind == Kind::None) return "None";
  if (!key.callee().starts_with("numpy.") || !key.callee().ends_with(".scalar")) return {};
  return numpy_scalar_text(key[kArguments][0], key[kArguments][1]);
}

}  // namespace

std::optional<std::string> key_text(const Value& key) {
  if (std::optional<std::string> text = plain_text(key)) return text;
  // A tuple, or an object that its arguments define, such as a member of an enum.
  const bool is_stateless = key.kind == Kind::Call && key[kState].kind == Kind::None;
  const Value& parts = is_stateless ? key[kArguments] : key;
  if (parts.kind != Kind::Sequence || parts.items.size() > kMostParts) return std::nullopt;
  std::optional<std::string> joined;
  for (const Value* part : parts.items) {
    if (part->text.size() > kLongestPart) return std::nullopt;
    const std::optional<std::string> text = plain_text(*part);
    if (!text) return std::nullopt;
    joined = joined ? *joined + '.' + *text : *text;
  }
  return joined;
}

}  // namespace loadstone::formats::pytorch
