// One rank's part of a checkpoint. Whether it throws does not depend on the rank.

#include <algorithm>
#include <map>
#include <tuple>

#include "core/messages.h"
#include "engine/sharding.h"
#include "loadstone/text.h"
#include "schemes/scaled_weight.h"

namespace loadstone {
namespace {

using engine::AxisDivision;
using engine::Catalog;
using engine::Portion;
using engine::StepPtr;
using schemes::ScaledWeight;

/// For each tensor, the first rule that matches it, or null.
std::vector<const ShardRule*> first_rules(const Catalog& catalog,
                                          const std::vector<ShardRule>& rules) {
  std::vector<const ShardRule*> chosen(catalog.size());
  for (const ShardRule& rule : rules) {
    bool has_match = false;
    const auto take = [&](std::size_t index) {
      has_match = true;
      if (chosen[index] == nullptr) chosen[index] = &rule;
    };
    if (rule.glob.find_first_of("*?[") == std::string::npos) {
      // So that a rule for each tensor does not take quadratic time.
      if (const std::optional<std::size_t> index = catalog.find(rule.glob)) take(*index);
    } else {
      const Selector matches(rule.glob);
      for (std::size_t i = 0; i < catalog.size(); ++i) {
        if (matches(catalog.info(i))) take(i);
      }
    }
    if (!has_match) {
      fail(ErrorCode::TensorNotFound, "{}: no tensor matches {}", catalog.place(),
           in_quotes(rule.glob));
    }
  }
  return chosen;
}

[[noreturn]] void fail_unshardable(std::string_view scheme) {
  if (const auto* known = schemes::find_scheme(scheme); known == nullptr || known->cut == nullptr) {
    fail(ErrorCode::Unsupported,
         "it is part of a quantised weight ({}), which this version cannot shard; leave it whole",
         scheme);
  }
  fail(ErrorCode::Unsupported,
       "it is part of a quantised weight ({}) whose other parts are not there or no longer fit it; "
       "shard or dequantize the weight before it is sliced, transposed or joined",
       scheme);
}

class Sharder {
 public:
  Sharder(const Catalog& catalog, int rank, int world_size)
      : catalog_(catalog), rank_(rank), world_size_(world_size), entries_(catalog.entries()) {}

  Checkpoint apply(const std::vector<const ShardRule*>& rules) && {
    // Weights with scales go first, since their parts follow them and no rule.
    for (const bool scaled : {true, false}) {
      for (std::size_t i = 0; i < catalog_.size(); ++i) {
        if ((ScaledWeight::of(catalog_.step(i)) != nullptr) != scaled || parts_.contains(i))
          continue;
        if (rules[i] != nullptr) catalog_.require_known(i);
        try {
          if (rules[i] != nullptr)
            replace(i, scaled ? cut_scaled(i, *rules[i]) : cut(i, *rules[i]));
          if (scaled) bring_parts(i);
        } catch (const Error& error) {
          fail_at(catalog_.describe(i), error);
        }
      }
    }
    engine::Entries kept;
    for (std::size_t i = 0; i < catalog_.size(); ++i) {
      if (entries_.steps[i]) kept.add(std::move(entries_.infos[i]), std::move(entries_.steps[i]));
    }
    return catalog_.view(std::move(kept));
  }

 private:
  Portion portion_of(const Shape& shape, std::size_t axis, const ShardRule& rule,
                     std::int64_t block, std::string_view kind) const {
    const AxisDivision division(shape[axis], rule.segments, world_size_);
    if (const auto position = world_size_ == 1 ? std::nullopt : division.cut_inside(block)) {
      fail(ErrorCode::Unsupported,
           "on {} ranks, axis {} of {} is cut at {}, inside a block of {} values ({}); dequantize "
           "or cast it first, or use another number of ranks",
           world_size_, axis, to_string(shape), *position, block, kind);
    }
    return division.portion_of(rank_);
  }

  StepPtr cut(std::size_t index, const ShardRule& rule) {
    const TensorInfo& info = catalog_.info(index);
    const StepPtr& step = catalog_.step(index);
    if (!info.quantization.empty()) fail_unshardable(info.quantization);
    const std::size_t axis = resolve_axis(rule.axis, info.shape.size());
    if (step->shape() != info.shape) fail_splits_blocks(info.dtype);
    const std::int64_t block = axis + 1 == info.shape.size() ? step->type().block_elements : 1;
    const Portion portion = portion_of(info.shape, axis, rule, block, step->type().name);
    StepPtr& made = tied_[{step.get(), axis, portion}];
    if (!made) made = portion_step(step, axis, portion);
    return made;
  }

  StepPtr cut_scaled(std::size_t index, const ShardRule& rule) {
    const StepPtr& step = catalog_.step(index);
    const ScaledWeight& weight = *ScaledWeight::of(step);
    const schemes::Scheme& scheme = weight.scheme();
    if (scheme.cut == nullptr) fail_unshardable(scheme.name);
    const Scaling layout = weight.layout();
    const std::size_t axis = resolve_axis(rule.axis, layout.shape.size());
    const Portion portion =
        portion_of(layout.shape, axis, rule, scheme.cut_unit(weight, layout, axis), scheme.name);
    StepPtr& made = tied_[{step.get(), axis, portion}];
    if (!made) made = scheme.cut(step, layout, axis, portion);
    return made;
  }

  /// Gives the entries of a weight's parts the steps that the weight now has, or null for a part
  /// that it no longer needs.
  void bring_parts(std::size_t index) {
    const ScaledWeight::Parts& before = ScaledWeight::of(catalog_.step(index))->parts();
    const ScaledWeight::Parts& after = ScaledWeight::of(entries_.steps[index])->parts();
    for (std::size_t i = 0, next = 0; i < before.steps.size(); ++i) {
      const bool stays = next < after.roles.size() && after.roles[next] == before.roles[i];
      const StepPtr step = stays ? after.steps[next++] : nullptr;
      const std::optional<std::size_t> part = catalog_.find_part(index, *before.steps[i]);
      if (!part) continue;
      // Tied weights share their scales. If only one entry of those is left, both weights find it,
      // and it follows the weight with which its name has the longer start in common.
      const std::string& name = catalog_.info(index).name;
      const auto nearness =
          std::ranges::mismatch(name, catalog_.info(*part).name).in1 - name.begin();
      const auto [claim, is_first] = parts_.try_emplace(*part, nearness);
      if (!is_first && claim->second >= nearness) continue;
      claim->second = nearness;
      replace(*part, step);
    }
  }

  void replace(std::size_t index, const StepPtr& step) {
    TensorInfo& info = entries_.infos[index] = catalog_.info(index);
    entries_.steps[index] = step;
    if (!step || step == catalog_.step(index)) return;
    info.dtype = step->dtype();
    info.shape = step->shape();
    info.bytes = byte_count(info.dtype, info.shape);
    info.location.reset();
  }

  const Catalog& catalog_;
  int rank_;
  int world_size_;
  engine::Entries entries_;
  std::map<std::size_t, std::ptrdiff_t> parts_;  // The entries that follow a weight.
  std::map<std::tuple<const engine::Step*, std::size_t, Portion>, StepPtr> tied_;
};

}  // namespace

Checkpoint Checkpoint::shard(int rank, int world_size, const std::vector<ShardRule>& rules) const {
  if (rank < 0 || rank >= world_size) {
    fail(ErrorCode::InvalidArgument, "{}: there is no rank {} in a world of size {}",
         catalog_->place(), rank, world_size);
  }
  return Sharder(*catalog_, rank, world_size).apply(first_rules(*catalog_, rules));
}

}  // namespace loadstone
