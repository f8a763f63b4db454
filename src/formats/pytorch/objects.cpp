#include "formats/pytorch/objects.h"

#include <algorithm>

namespace loadstone::formats::pytorch {

using pickle::Kind;
using pickle::Value;

DType dtype_named(std::string_view global) {
  const auto found = std::ranges::find(dtypes(), last_part(global), &DTypeInfo::long_name);
  return found == dtypes().end() || found->block_elements > 1 ? DType::Unknown : found->dtype;
}

std::span<Value* const> keys_and_values(const Value& dict) {
  if (dict.kind == Kind::Call) return dict[pickle::kDictItems].items;
  return dict.kind == Kind::Dict ? dict.items : std::span<Value*>();
}

std::span<Value* const> items_of(const Value& sequence) {
  return sequence.kind == Kind::Sequence ? sequence.items : std::span<Value*>();
}

const Value& entry(const Value& dict, std::string_view key, std::size_t most_keys) {
  static const Value none;
  const std::span<Value* const> items = keys_and_values(dict);
  for (std::size_t i = 0; i + 1 < items.size() && i / 2 < most_keys; i += 2) {
    if (items[i]->is_string() && items[i]->text == key) return *items[i + 1];
  }
  return none;
}

const Value& state_entry(const Value& state, std::string_view key) {
  if (state.kind != Kind::Sequence) return entry(state, key);
  const Value& in_slot = entry(state[1], key);
  return in_slot.kind != Kind::None ? in_slot : entry(state[0], key);
}

std::optional<std::int64_t> size_in(const Value& value) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 58;
  if (value.kind != Kind::Integer || value.number < 0 || value.number > kLargest) return {};
  return value.number;
}

std::optional<Shape> sizes_in(const Value& value, Budget& budget) {
  const Value& tuple = value.callee() == "torch.Size" ? value[pickle::kArguments][0] : value;
  if (tuple.kind != Kind::Sequence) return std::nullopt;
  budget.spend(tuple.items.size(), sizeof(std::int64_t));
  Shape sizes;
  for (const Value* item : tuple.items) {
    const std::optional<std::int64_t> size = size_in(*item);
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

}  // namespace loadstone::formats::pytorch
