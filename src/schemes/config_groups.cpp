#include "schemes/config_groups.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "loadstone/text.h"
#include "schemes/block_scales.h"

namespace loadstone::schemes {
namespace {

using formats::Settings;

constexpr std::int64_t kLongestBlock = std::int64_t{1} << 30;
/// Each weight is held against each group. A model with a group for every layer stays below this.
constexpr std::size_t kMostGroups = 4096;

std::vector<Settings> members_of(const Settings& object) {
  const std::vector<std::string> keys =
      object.is_set() ? object.keys() : std::vector<std::string>();
  if (keys.size() > kMostGroups)
    object.refuse(fmt::format("which has over {} members", kMostGroups), ErrorCode::LimitExceeded);
  std::vector<Settings> members;
  members.reserve(keys.size());
  for (const std::string& key : keys) members.push_back(object[key]);
  return members;
}

/// The `weights` of each group that has them. A group that is a list names a preset.
std::vector<Settings> weight_groups(const Settings& settings) {
  std::vector<Settings> groups;
  for (const Settings& group : members_of(settings["config_groups"])) {
    if (group.is_object() && group["weights"].is_object()) groups.push_back(group["weights"]);
  }
  return groups;
}

Shape lengths_in(const Settings& list) {
  Shape lengths;
  if (list.is_text()) {  // The older spelling, `128x128`.
    lengths.resize(2);
    static const RE2 two_lengths("([1-9][0-9]{0,8})x([1-9][0-9]{0,8})");
    if (RE2::FullMatch(list.text().value_or(""), two_lengths, lengths.data(), &lengths[1]))
      return lengths;
  }
  for (const Settings& length : list.items())
    lengths.push_back(length.integer(1, kLongestBlock).value_or(1));
  return lengths;
}

/// Empty if the group has a scale for each channel or for the tensor.
Shape block_of_group(const Settings& group) {
  const std::int64_t size = group["group_size"].integer(-1, kLongestBlock).value_or(0);
  return size > 0 ? Shape{1, size} : lengths_in(group["block_structure"]);
}

bool has_blocks_of(const Settings& group, const Scaling& layout) {
  const Shape counts = block_counts(layout.shape, layout.block);
  const Shape last_axes = block_of_group(group);
  if (last_axes.size() > counts.size()) return false;
  if (last_axes.empty()) return counts.empty() || counts.back() == 1;
  Shape block = layout.block;
  std::ranges::copy_backward(last_axes, block.end());
  return block_counts(layout.shape, block) == counts;
}

/// What a group leaves out fits any weight.
bool describes(const Settings& group, const ScaledWeight& weight, const Scaling& layout,
               bool are_floats) {
  const std::int64_t bits = group["num_bits"].integer(1, 64).value_or(layout.bits);
  const bool may_be_narrower = weight.dtype() == DType::I8;
  const std::string type = are_floats ? "float" : "int";
  return (may_be_narrower ? bits <= layout.bits : bits == layout.bits) &&
         group["type"].text().value_or(type) == type &&
         (group["symmetric"].flag().value_or(true) || weight.part(PartRole::ZeroPoints)) &&
         (weight.part(PartRole::GroupIndices) ||
          (!(group["actorder"].is_text() && group["actorder"].text() == "group") &&
           has_blocks_of(group, layout)));
}

/// QuIP and SpinQuant rotate weights, and may leave it to the runtime to rotate the activations.
void refuse_online_transforms(const Settings& settings) {
  for (const Settings& group : members_of(settings["transform_config"]["config_groups"])) {
    for (const Settings& use : group["apply"].items()) {
      if (use["location"].text().value_or("").starts_with("weight_")) continue;
      use["location"].refuse(
          "so the model transforms its activations, which no decoded weight does",
          ErrorCode::Unsupported);
    }
  }
}

}  // namespace

std::vector<Shape> declared_blocks(const ScaledWeight& weight) {
  const std::optional<Settings> settings = weight.declarations().settings();
  if (!settings) return {};
  std::vector<Shape> blocks{lengths_in((*settings)["weight_block_size"])};
  for (const Settings& group : weight_groups(*settings)) blocks.push_back(block_of_group(group));
  std::erase(blocks, Shape());
  return blocks;
}

bool declares_bits(const ScaledWeight& weight, int bits) {
  const std::optional<Settings> settings = weight.declarations().settings();
  return settings && std::ranges::any_of(weight_groups(*settings), [&](const Settings& group) {
           return group["num_bits"].integer(1, 64) == bits;
         });
}

void require_described(const ScaledWeight& weight, const Scaling& layout, bool are_floats) {
  const std::optional<Settings> settings = weight.declarations().settings();
  if (!settings || !weight.declarations().declares(kCompressedTensors)) return;
  refuse_online_transforms(*settings);
  const std::vector<Settings> groups = weight_groups(*settings);
  if (groups.empty() || std::ranges::any_of(groups, [&](const Settings& group) {
        return describes(group, weight, layout, are_floats);
      })) {
    return;
  }
  fail(ErrorCode::Malformed,
       "it has {} of {} bits in blocks of {}, {} zero points and {} group indices, and none of the "
       "config_groups in {} says so",
       are_floats ? "floats" : "integers", layout.bits, to_string(layout.block),
       weight.part(PartRole::ZeroPoints) ? "with" : "without",
       weight.part(PartRole::GroupIndices) ? "with" : "without", settings->file());
}

}  // namespace loadstone::schemes
