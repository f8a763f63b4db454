#include "formats/sets/choose.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "core/messages.h"
#include "core/strings.h"
#include "formats/sets/names.h"
#include "formats/sets/trainer_runs.h"

namespace loadstone::formats {
namespace {

using Kind = WeightSet::Kind;

/// Best first.
constexpr auto kStandardNames = std::to_array<std::string_view>(
    {"model.safetensors", "diffusion_pytorch_model.safetensors", "consolidated.safetensors",
     "adapter_model.safetensors", "pytorch_model.bin", "diffusion_pytorch_model.bin",
     "adapter_model.bin", "adapters.safetensors"});

/// A few writers count from 0, and end at `count` or one below it.
WeightSet numbered_set(const std::string& name, std::uint64_t count,
                       const std::multimap<std::uint64_t, std::string>& shards) {
  WeightSet set{name, Kind::Numbered, {}, {}};
  for (const auto& [number, file] : shards) set.files.push_back(file);
  const std::uint64_t last = count - (shards.contains(0) && count > 0 ? 1 : 0);
  for (std::uint64_t number = 1; number <= last && set.missing.size() < kMostNamed; ++number) {
    if (!shards.contains(number)) set.missing.push_back(shard_name(name, number, count));
  }
  return set;
}

/// Lower is better. Among other names, safetensors comes first, and then a set with an index.
auto rank_of_name(const WeightSet& set) {
  const std::string name = to_lower(set.name);
  return std::tuple(std::ranges::find(kStandardNames, name) - kStandardNames.begin(),
                    !name.ends_with(".safetensors"), set.kind != Kind::Indexed);
}

auto rank_within_name(const WeightSet& set) { return std::pair(set.kind, !set.missing.empty()); }

template <class Rank>
void keep_best(std::vector<WeightSet>& sets, Rank rank) {
  const auto best = rank(*std::ranges::min_element(sets, {}, rank));
  std::erase_if(sets, [&](const WeightSet& set) { return rank(set) != best; });
}

}  // namespace

std::vector<WeightSet> find_sets(const std::vector<std::string>& files) {
  std::vector<WeightSet> sets;
  std::map<std::pair<std::string, std::uint64_t>, std::multimap<std::uint64_t, std::string>> shards;
  for (const std::string& file : files) {
    if (file.starts_with('.') || is_trainer_state(file)) continue;
    if (const auto set = set_of_index(file)) {
      sets.push_back({*set, Kind::Indexed, {file}, {}});
    } else if (const auto shard = number_of_shard(file)) {
      shards[{shard->set, shard->count}].emplace(shard->number, file);
    } else if (has_weights_extension(file)) {
      sets.push_back({file, Kind::Single, {file}, {}});
    }
  }
  for (const auto& [key, found] : shards)
    sets.push_back(numbered_set(key.first, key.second, found));
  return sets;
}

std::optional<WeightSet> choose_set(std::string_view folder,
                                    const std::vector<std::string>& files) {
  std::map<std::string, std::vector<WeightSet>> by_name;
  for (WeightSet& set : find_sets(files)) by_name[set.name].push_back(std::move(set));
  std::vector<WeightSet> sets;
  for (auto& [name, rivals] : by_name) {
    keep_best(rivals, rank_within_name);
    sets.insert(sets.end(), rivals.begin(), rivals.end());
  }
  if (sets.empty()) return std::nullopt;
  keep_best(sets, rank_of_name);
  if (sets.size() == 1) return sets.front();

  std::vector<std::string> choices;
  choices.reserve(sets.size());
  for (const WeightSet& set : sets) choices.push_back(set.files.front());
  fail(ErrorCode::UnknownFormat,
       "{}: the folder holds {} sets of weights, and none is the usual one: {}; open the one that "
       "you mean",
       folder, sets.size(), listed(choices));
}

std::span<const std::string_view> standard_set_names() { return kStandardNames; }

bool is_standard_set_name(std::string_view name) {
  return std::ranges::find(kStandardNames, name) != kStandardNames.end();
}

}  // namespace loadstone::formats
