#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "formats/pytorch/pickle.h"
#include "loadstone/dtype.h"

// Looks into a pickle's dicts and objects. Whatever is not there is a value of `Kind::None`.

namespace loadstone::formats::pytorch {

/// `Size` for `torch.Size`.
inline std::string_view last_part(std::string_view dotted) {
  return dotted.substr(dotted.rfind('.') + 1);
}

/// From `torch.bfloat16` or `ml_dtypes.bfloat16`.
DType dtype_named(std::string_view global);

/// Of a dict or an `OrderedDict`: each key, and then its value.
std::span<pickle::Value* const> keys_and_values(const pickle::Value& dict);
/// Of a list or a tuple. Nothing for any other value.
std::span<pickle::Value* const> items_of(const pickle::Value& sequence);

/// By default it looks at the first keys only, since any number of values may share one long dict.
const pickle::Value& entry(const pickle::Value& dict, std::string_view key,
                           std::size_t most_keys = 64);
/// The same in an object's state, with or without slots.
const pickle::Value& state_entry(const pickle::Value& state, std::string_view key);
inline const pickle::Value& attribute(const pickle::Value& object, std::string_view key) {
  return state_entry(object[pickle::kState], key);
}

/// Nothing unless it is an integer from 0 to 2^58.
std::optional<std::int64_t> size_in(const pickle::Value& value);
/// Nothing unless it is a `torch.Size`, a tuple or a list of such integers.
std::optional<Shape> sizes_in(const pickle::Value& value, Budget& budget);

}  // namespace loadstone::formats::pytorch
