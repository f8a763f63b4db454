// Each file's metadata gives its tensors' offsets. Nothing gives the whole shapes or the number of
// ranks, so a tensor is taken to end where its parts do.

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/messages.h"
#include "formats/detect.h"
#include "formats/settings.h"
#include "formats/training/readers.h"

namespace loadstone::formats::training {
namespace {

constexpr const char* kShardingInfo = "DCP_SHARDING_INFO";
constexpr const char* kDcpVersion = "DCP_VERSION";

/// It counts from 1.
std::optional<std::uint64_t> rank_of_safetensors(const std::string& name) {
  static const RE2 pattern(R"(shard-(\d{1,9})-.+\.safetensors)");
  std::uint64_t rank = 0;
  return RE2::FullMatch(name, pattern, &rank) ? std::optional(rank) : std::nullopt;
}

Settings sharding_info_of(const Description& file) {
  return Settings::parse(file.metadata.at(kShardingInfo).text(),
                         fmt::format("{}: its {}", file.place, kShardingInfo));
}

Shape saved_offsets(const Settings& info, const std::string& tensor) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 58;
  const Settings saved = info[tensor]["saved_offsets"];
  if (!saved.is_list()) saved.refuse("and each tensor needs its offsets");
  Shape offsets;
  for (const Settings& each : saved.items())
    offsets.push_back(each.integer(0, kLargest).value_or(-1));
  return offsets;
}

struct RanksTensor {
  TensorInfo whole;
  std::vector<std::pair<DType, Fragment>> parts{};

  void add(const TensorInfo& part, const Shape& offsets, Layout layout) {
    Box box = box_at(offsets, part.shape);
    // An empty part still tells the lengths of the other axes, but its offset may be past the end.
    for (std::size_t axis = 0; axis < std::min(box.size(), whole.shape.size()); ++axis) {
      if (box[axis].count > 0)
        whole.shape[axis] = std::max(whole.shape[axis], box[axis].last() + 1);
    }
    parts.emplace_back(part.dtype, Fragment{std::move(box), std::move(layout)});
  }
};

void warn_of_unconfirmed_ranks(Joiner& joiner, const std::set<std::uint64_t>& ranks) {
  if (*ranks.rbegin() != ranks.size()) {
    joiner.warn({WarningCode::Nonstandard,
                 fmt::format("{}: only {} of {} ranks have a file, so tensors may be missing",
                             joiner.place(), ranks.size(), *ranks.rbegin())});
  } else {
    joiner.warn({WarningCode::Ignored,
                 fmt::format("{}: its files record neither the whole shapes nor the number of "
                             "ranks, so the {} here are taken to be all",
                             joiner.place(), ranks.size())});
  }
}

}  // namespace

bool is_safetensors_of_rank(const std::string& name) {
  return rank_of_safetensors(name).has_value();
}

std::optional<Contents> read_safetensors_of_ranks(Joiner joiner,
                                                  std::span<const std::string> files) {
  joiner.require_files(files);
  std::vector<RanksTensor> tensors;
  std::map<std::string, std::size_t> index_of;
  std::set<std::uint64_t> ranks;
  Metadata metadata;
  for (const std::string& name : files) {
    const std::shared_ptr<const Source> file = joiner.open(name);
    Contents part = open_source({file, joiner.options()}, read_head(*file));
    if (!part.description.metadata.contains(kShardingInfo)) {
      if (ranks.empty()) return std::nullopt;
      fail(ErrorCode::Malformed, "{}: it lacks the {} that the other ranks' files have",
           file->name(), kShardingInfo);
    }
    ranks.insert(rank_of_safetensors(name).value_or(0));
    const Settings info = sharding_info_of(part.description);
    for (const TensorInfo& tensor : part.tensors) {
      const auto [index, is_new] = index_of.try_emplace(tensor.name, tensors.size());
      if (is_new) tensors.push_back({tensor});
      tensors[index->second].add(tensor, saved_offsets(info, tensor.name), layout_of(part, tensor));
    }
    for (Warning& warning : part.description.warnings) joiner.warn(std::move(warning));
    metadata.merge(part.description.metadata);
  }
  warn_of_unconfirmed_ranks(joiner, ranks);
  for (RanksTensor& tensor : tensors) {
    for (auto& [dtype, fragment] : tensor.parts) {
      tensor.whole.dtype = dtype;
      joiner.add(tensor.whole, std::move(fragment));
    }
  }
  metadata.erase(kShardingInfo);
  metadata.erase(kDcpVersion);
  return std::move(joiner).finish("safetensors", std::move(metadata));
}

bool has_offset_tensors(const Description& file) {
  static const RE2 nonzero(R"("saved_offsets":\s*\[[\s0,]*[1-9])");
  const auto info = file.metadata.find(kShardingInfo);
  return info != file.metadata.end() && (RE2::PartialMatch(info->second.text(), nonzero) ||
                                         is_safetensors_of_rank(Path(file.place).filename()));
}

}  // namespace loadstone::formats::training
