#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace loadstone::formats {

/// Files of a folder that together hold one model's weights.
struct WeightSet {
  /// Of two sets with one name, the earlier kind wins.
  enum class Kind : std::uint8_t { Single, Indexed, Numbered };

  std::string name;
  Kind kind = Kind::Single;
  std::vector<std::string> files;  ///< The file, the index, or the shards that are there, in order.
  std::vector<std::string> missing;  ///< The first few shards that a numbered set lacks.

  bool operator==(const WeightSet&) const = default;
};

/// Every set among the names of a folder's files.
std::vector<WeightSet> find_sets(const std::vector<std::string>& files);

/// The set that opening the folder means, by the rule in docs/formats.md. Nothing if there is none.
/// Throws, listing the choices, if the rule cannot decide.
std::optional<WeightSet> choose_set(std::string_view folder, const std::vector<std::string>& files);

/// Best first.
std::span<const std::string_view> standard_set_names();
/// Whether loaders look for a model's weights under this name.
bool is_standard_set_name(std::string_view name);

}  // namespace loadstone::formats
