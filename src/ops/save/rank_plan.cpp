#include "ops/save/rank_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "formats/partition.h"
#include "loadstone/text.h"

namespace loadstone::ops {
namespace {

using formats::pytorch::local_shape;

/// The caller's own tensors are trusted as a large file is.
formats::Budget budget_for_parts(const std::string& place) {
  return {place, UINT64_MAX, "the parts of a tensor", Limits{}.metadata_bytes};
}

struct Holder {
  std::size_t rank = 0;
  std::size_t index = 0;  ///< Among its claims.
  const RankClaim* claim = nullptr;
};

/// One holder of each distinct part. Of a distributed tensor's replicas, it is the rank that has
/// least to write so far. Plain tensors may differ between ranks, so the lowest rank's is taken.
std::vector<Holder> choose_writers(const std::vector<Holder>& holders,
                                   std::vector<std::uint64_t>& bytes_by_rank) {
  std::map<std::vector<std::int64_t>, Holder> by_part;
  for (const Holder& holder : holders) {
    if (element_count(local_shape(holder.claim->held)) == 0) continue;
    std::vector<std::int64_t> part;
    for (const std::vector<Range>& ranges : holder.claim->held) {
      part.push_back(std::ssize(ranges));
      for (const Range& range : ranges) part.insert(part.end(), {range.start, range.count});
    }
    Holder& chosen = by_part.try_emplace(std::move(part), holder).first->second;
    if (holder.claim->is_distributed && bytes_by_rank[holder.rank] < bytes_by_rank[chosen.rank]) {
      chosen = holder;
    }
  }
  std::vector<Holder> writers;
  for (const auto& [part, holder] : by_part) {
    bytes_by_rank[holder.rank] += byte_count(holder.claim->dtype, local_shape(holder.claim->held));
    writers.push_back(holder);
  }
  return writers;
}

void require_covered(const std::vector<Holder>& holders, const std::vector<Holder>& writers,
                     const std::string& place) {
  const RankClaim& first = *holders.front().claim;
  for (const auto& [rank, index, claim] : holders) {
    if (claim->dtype == first.dtype && claim->whole == first.whole) continue;
    fail(ErrorCode::ShapeMismatch, "it is {} {} on rank {}, and {} {} on rank {}",
         to_string(first.dtype), to_string(first.whole), holders.front().rank,
         to_string(claim->dtype), to_string(claim->whole), rank);
  }
  if (element_count(first.whole) == 0) return;
  formats::Budget budget = budget_for_parts(place);
  std::vector<Box> boxes;
  std::vector<std::size_t> ranks;
  for (const Holder& writer : writers) {
    for (auto& box : formats::pytorch::held_boxes(writer.claim->held, budget)) {
      boxes.push_back(std::move(box.in_whole));
      ranks.push_back(writer.rank);
    }
  }
  formats::arrange(
      first.whole, boxes, [&](std::size_t box) { return fmt::format("rank {}", ranks[box]); },
      budget);
}

}  // namespace

std::vector<RankClaim> claims_of(const RankTensors& tensors, const std::string& place) {
  const engine::Catalog& catalog = engine::Catalog::of(tensors.local);
  for (const auto& [name, shape] : tensors.distributed) catalog.index_of(name);
  std::map<const engine::Step*, std::string> first_names;
  std::vector<RankClaim> claims;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    catalog.require_known(i);
    const TensorInfo& info = catalog.info(i);
    const auto given = tensors.distributed.find(info.name);
    const bool is_distributed = given != tensors.distributed.end();
    const DistributedShape shape = is_distributed ? given->second : DistributedShape{info.shape};
    try {
      byte_count(info.dtype, shape.whole);
      formats::Budget budget = budget_for_parts(place);
      claims.push_back({info.name, info.dtype, shape.whole,
                        formats::pytorch::held_ranges(shape.whole, shape.cuts, budget),
                        is_distributed,
                        first_names.try_emplace(catalog.step(i).get(), info.name).first->second});
      const Shape expected = local_shape(claims.back().held);
      if (info.shape != expected && (info.bytes != 0 || element_count(expected) != 0)) {
        fail(ErrorCode::ShapeMismatch, "its local tensor is {}, and its placements make that {}",
             to_string(info.shape), to_string(expected));
      }
    } catch (const Error& error) {
      fail_at(fmt::format("{}: tensor {}", place, in_quotes(info.name)), error);
    }
  }
  return claims;
}

RankPlan plan_ranks(const std::vector<std::vector<RankClaim>>& claims, const std::string& place) {
  std::vector<std::vector<Holder>> by_tensor;
  std::map<std::string_view, std::size_t> index_of;
  for (std::size_t rank = 0; rank < claims.size(); ++rank) {
    for (std::size_t i = 0; i < claims[rank].size(); ++i) {
      const auto [index, is_new] = index_of.try_emplace(claims[rank][i].name, by_tensor.size());
      if (is_new) by_tensor.emplace_back();
      by_tensor[index->second].push_back({rank, i, &claims[rank][i]});
    }
  }
  RankPlan plan{{}, std::vector<std::vector<std::size_t>>(claims.size())};
  std::vector<std::uint64_t> bytes_by_rank(claims.size());
  for (const std::vector<Holder>& holders : by_tensor) {
    const RankClaim& first = *holders.front().claim;
    const std::vector<Holder> writers = choose_writers(holders, bytes_by_rank);
    try {
      require_covered(holders, writers, place);
    } catch (const Error& error) {
      fail_at(fmt::format("{}: tensor {}", place, in_quotes(first.name)), error);
    }
    for (const Holder& writer : writers) plan.duties[writer.rank].push_back(writer.index);

    // Names are tied only if they are the same part of the same memory on each rank that writes.
    const std::size_t twin = index_of.at(first.tied_to);
    const auto is_tied_there = [&](const Holder& writer) {
      return writer.claim->tied_to == first.tied_to &&
             std::ranges::any_of(by_tensor[twin], [&](const Holder& other) {
               return other.rank == writer.rank && other.claim->held == writer.claim->held &&
                      other.claim->whole == first.whole;
             });
    };
    const bool is_tied =
        twin < plan.wholes.steps.size() && std::ranges::all_of(writers, is_tied_there);
    engine::StepPtr step =
        is_tied ? plan.wholes.steps[twin]
                : engine::zeros_step(first.dtype, engine::step_shape(first.dtype, first.whole));
    plan.wholes.add({first.name, first.dtype, first.whole, byte_count(first.dtype, first.whole)},
                    std::move(step));
  }
  return plan;
}

}  // namespace loadstone::ops
