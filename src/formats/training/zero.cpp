// The trained parameters come from the optimizer's F32 copies, as in DeepSpeed's zero_to_fp32.py.
// Frozen parameters and buffers have no such copy, and keep the dtype of training.

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/align.h"
#include "core/messages.h"
#include "formats/training/readers.h"
#include "formats/training/zero_states.h"
#include "loadstone/text.h"

namespace loadstone::formats::training {
namespace {

/// Tensors of one axis, taken end to end.
class FlatRun {
 public:
  void append(const StoredArray& array) {
    if (array.info.shape.size() != 1 || !array.layout.strides.empty() ||
        array.info.dtype == DType::Unknown || dtype_info(array.info.dtype).block_elements != 1) {
      fail(ErrorCode::Malformed, "{}: damaged: a partition is {} {}, and not flat",
           array.layout.source->name(), array.info.dtype_name(), to_string(array.info.shape));
    }
    arrays_.push_back(&array);
    ends_.push_back(size() + array.info.shape.front());
    element_count({size()});  // Throws before the sum can overflow.
  }

  std::int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }

  /// Gives the tensor its `values`, counted along all of it, from this run's position `from` on. It
  /// adds nothing for those past the run's end, which the joiner then reports as a gap.
  void give(Joiner& joiner, TensorInfo tensor, Range values, std::int64_t from) const {
    tensor.dtype = arrays_.front()->info.dtype;
    joiner.declare(tensor, *arrays_.front()->layout.source, true);
    for (auto end = std::ranges::upper_bound(ends_, from); values.count > 0 && end != ends_.end();
         ++end) {
      const StoredArray& array = *arrays_[end - ends_.begin()];
      const std::int64_t count = std::min(values.count, *end - from);
      Layout layout = array.layout;
      layout.offset +=
          bytes_of(dtype_info(array.info.dtype), from - (*end - array.info.shape.front()));
      tensor.dtype = array.info.dtype;
      joiner.add(tensor, {{{values.start, count}}, std::move(layout)}, true);
      values = {values.start + count, values.count - count};
      from += count;
    }
  }

 private:
  std::vector<const StoredArray*> arrays_;
  std::vector<std::int64_t> ends_;
};

/// Under stage 3, each rank has this many values of a parameter. The last ones are padding.
std::int64_t share_of_rank(const Shape& shape, std::size_t ranks) {
  return static_cast<std::int64_t>(
      divide_up(static_cast<std::uint64_t>(element_count(shape)), ranks));
}

Range values_of_rank(const Shape& shape, std::size_t rank, std::size_t ranks) {
  const std::int64_t share = share_of_rank(shape, ranks);
  const std::int64_t start =
      std::min(share * static_cast<std::int64_t>(rank), element_count(shape));
  return {start, std::min(share, element_count(shape) - start)};
}

class ZeroReader {
 public:
  explicit ZeroReader(Joiner& joiner) : joiner_(joiner) {}

  /// `optimizer_files` are by rank, and not empty.
  void run(const std::map<std::uint64_t, std::string>& optimizer_files) {
    read_optimizer_states(optimizer_files);
    const bool is_stage_3 = optimizers_.front().cuts_each_parameter;
    read_model_states(is_stage_3);
    const ZeroModelStates& model = models_.front();
    is_stage_3 ? add_parameters_cut_apart() : add_groups_cut_whole();
    if (is_stage_3) add_frozen_cut_apart();

    // Under stages 1 and 2 the state dict is whole, so it has the frozen parameters too.
    std::vector<std::string> lacking;
    for (const StoredArray& each : model.module) {
      const std::string& name = each.info.name;
      if (joiner_.contains(name) || model.shared.contains(name)) continue;
      if (is_stage_3 && each.info.bytes == 0 && !model.buffers.contains(name)) {
        lacking.push_back(name);
      } else {
        joiner_.add(each.info, {whole(each.info.shape), each.layout});
      }
    }
    for (const auto& [tied, stored] : model.shared) {
      if (joiner_.contains(stored) && !joiner_.contains(tied)) joiner_.add_tied(tied, stored);
    }
    for (const std::string& what : model.skipped) joiner_.skip(what);
    if (lacking.empty()) return;
    joiner_.warn(
        {WarningCode::Nonstandard, fmt::format("{}: no file has the values of these parameters: {}",
                                               joiner_.place(), listed(lacking))});
  }

 private:
  void read_optimizer_states(const std::map<std::uint64_t, std::string>& files) {
    const auto& [first_rank, first_name] = *files.begin();
    optimizers_.push_back(read_zero_optimizer_states(joiner_, first_name));
    const std::uint64_t ranks = optimizers_.front().ranks;
    check_limit(joiner_.place(), "the number of files", ranks, joiner_.options().limits.files,
                "files");
    if (files.rbegin()->first >= ranks) {
      fail(ErrorCode::Malformed,
           "{}: its files are of different saves: {} is of {} ranks, and {} is there too",
           joiner_.place(), in_quotes(first_name), ranks, in_quotes(files.rbegin()->second));
    }
    const std::string prefix = first_name.substr(0, first_name.find("zero_pp_rank_"));
    std::vector<std::string> names;
    names.reserve(ranks);
    for (std::uint64_t rank = 0; rank < ranks; ++rank) {
      names.push_back(fmt::format("{}zero_pp_rank_{}_mp_rank_00_optim_states.pt", prefix, rank));
    }
    joiner_.require_files(names);
    for (const std::string& name : std::span(names).subspan(1)) {
      optimizers_.push_back(read_zero_optimizer_states(joiner_, name));
    }
  }

  void read_model_states(bool is_stage_3) {
    std::vector<std::string> names;
    names.reserve(optimizers_.size());
    for (std::size_t rank = 0; rank < (is_stage_3 ? optimizers_.size() : 1); ++rank) {
      names.push_back((is_stage_3 ? fmt::format("zero_pp_rank_{}_", rank) : "") +
                      "mp_rank_00_model_states.pt");
    }
    joiner_.require_files(names);
    for (const std::string& name : names) {
      ZeroModelStates states = read_zero_model_states(joiner_, name);
      // Of the other ranks, only the frozen fragments differ from the first's.
      models_.push_back(models_.empty() ? std::move(states)
                                        : ZeroModelStates{.frozen_fragments =
                                                              std::move(states.frozen_fragments)});
    }
  }

  [[noreturn]] void fail_unlike(std::int64_t needed, std::int64_t found) const {
    fail(ErrorCode::Malformed,
         "{}: its files are of different saves: the model's shapes take {} values, and the "
         "optimizer's partitions have {}",
         joiner_.place(), grouped(needed), grouped(found));
  }

  void add_groups_cut_whole() {
    const std::vector<NamedShapes>& groups = models_.front().groups;
    const std::vector<Shape>& paddings = optimizers_.front().paddings;
    if (groups.size() != optimizers_.front().partitions.size()) {
      fail(ErrorCode::Malformed,
           "{}: its files are of different saves: the model has {} groups of parameters, and the "
           "optimizer {}",
           joiner_.place(), groups.size(), optimizers_.front().partitions.size());
    }
    for (std::size_t group = 0; group < groups.size(); ++group) {
      FlatRun run;
      for (const ZeroOptimizerStates& rank : optimizers_) run.append(rank.partitions[group]);
      std::int64_t offset = 0;
      for (std::size_t i = 0; i < groups[group].size(); ++i) {
        const auto& [name, shape] = groups[group][i];
        run.give(joiner_, {.name = name, .shape = shape}, {0, element_count(shape)}, offset);
        offset += element_count(shape);
        if (group < paddings.size() && i < paddings[group].size()) offset += paddings[group][i];
        element_count({offset});
      }
      // A group may be padded to twice the number of ranks.
      const std::uint64_t alignment = 2 * optimizers_.size();
      if (round_up(static_cast<std::uint64_t>(offset), alignment) !=
          round_up(static_cast<std::uint64_t>(run.size()), alignment)) {
        fail_unlike(offset, run.size());
      }
    }
  }

  void add_parameters_cut_apart() {
    const std::size_t ranks = optimizers_.size();
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      FlatRun run;
      for (const StoredArray& partition : optimizers_[rank].partitions) run.append(partition);
      std::int64_t offset = 0;
      for (const NamedShapes& group : models_.front().groups) {
        for (const auto& [name, shape] : group) {
          run.give(joiner_, {.name = name, .shape = shape}, values_of_rank(shape, rank, ranks),
                   offset);
          offset = element_count({offset + share_of_rank(shape, ranks)});
        }
      }
      if (offset != run.size()) fail_unlike(offset, run.size());
    }
  }

  void add_frozen_cut_apart() {
    for (const auto& [name, shape] : models_.front().frozen) {
      if (joiner_.contains(name)) continue;  // It was frozen only after the optimizer was made.
      for (std::size_t rank = 0; rank < models_.size(); ++rank) {
        const auto fragment = models_[rank].frozen_fragments.find(name);
        if (fragment == models_[rank].frozen_fragments.end()) continue;
        FlatRun run;
        run.append(fragment->second);
        if (run.size() != share_of_rank(shape, models_.size())) {
          fail_unlike(share_of_rank(shape, models_.size()), run.size());
        }
        run.give(joiner_, {.name = name, .shape = shape},
                 values_of_rank(shape, rank, models_.size()), 0);
      }
    }
  }

  Joiner& joiner_;
  std::vector<ZeroOptimizerStates> optimizers_;  // By rank.
  std::vector<ZeroModelStates> models_;
};

}  // namespace

bool is_zero_file(const std::string& name) {
  static const RE2 pattern(R"((\w*mp_rank_\d+_(model|optim)|layer_\d+-\w*model)_states\.pt)");
  return RE2::FullMatch(name, pattern);
}

std::optional<Contents> read_zero(Joiner joiner, std::span<const std::string> files) {
  static const RE2 of_optimizer(R"(\w*zero_pp_rank_(\d{1,9})_mp_rank_\d+_optim_states\.pt)");
  static const RE2 of_other_parallelism(R"(mp_rank_0*[1-9]|expert_|expp_rank_|^layer_)");
  std::map<std::uint64_t, std::string> optimizer_files;
  bool is_zero = false;
  for (const std::string& name : files) {
    is_zero |= name.find("zero_pp_rank_") != std::string::npos;
    if (std::uint64_t rank = 0; RE2::FullMatch(name, of_optimizer, &rank))
      optimizer_files.emplace(rank, name);
  }
  if (!is_zero) return std::nullopt;  // The model's own file is then whole.
  for (const std::string& name : files) {
    if (!RE2::PartialMatch(name, of_other_parallelism)) continue;
    fail(ErrorCode::Unsupported,
         "{}: {} shows that it was saved with tensor, pipeline or expert parallelism, whose cuts "
         "the files do not record",
         joiner.place(), in_quotes(name));
  }
  if (optimizer_files.empty()) {
    fail(ErrorCode::FileNotFound,
         "{}: ZeRO's stage 3 keeps the weights in its *_optim_states.pt files, and those are "
         "missing",
         joiner.place());
  }
  try {
    ZeroReader(joiner).run(optimizer_files);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
    fail(ErrorCode::Malformed, "{}: {}", joiner.place(), error.what());  // A size overflows.
  }
  return std::move(joiner).finish("pytorch");
}

}  // namespace loadstone::formats::training
