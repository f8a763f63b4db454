#include "formats/pytorch/distributed.h"

#include <algorithm>
#include <climits>

#include "core/messages.h"
#include "formats/pytorch/children.h"
#include "formats/pytorch/objects.h"
#include "loadstone/text.h"

namespace loadstone::formats::pytorch {
namespace {

using pickle::kArguments;
using pickle::Kind;
using pickle::Value;

std::string_view subclass_of(const Value& tensor) {
  if (!rebuilds_subclass(tensor.callee())) return {};
  const std::string_view name = tensor[kArguments][1].global();
  return name.starts_with("torch.distributed.") ? last_part(name) : std::string_view();
}

class ShardReader {
 public:
  ShardReader(const Value& tensor, const ArrayFinder& finder, Budget& budget)
      : finder_(finder),
        budget_(budget),
        dtype_(dtype_named(tensor[kArguments][2][1].global())),
        whole_(sizes(tensor[kArguments][2][2], "its shape")),
        state_(tensor[kArguments][3]) {
    element_count(whole_);
  }

  std::vector<LocalShard> of_dtensor() const {
    const Value& spec = state_entry(state_, "_spec");
    const Value& mesh = attribute(spec, "mesh");
    const Value& coordinate = attribute(mesh, "_coordinate_on_dim");
    if (coordinate.kind == Kind::None) return {nothing()};  // This rank is not in the mesh.
    const std::vector<MeshCut> cuts =
        cuts_of(spec, sizes(coordinate, "its place in the mesh"), shape_of_mesh(mesh));
    return {shard(state_entry(state_, "_local_tensor"), held_ranges(whole_, cuts, budget_))};
  }

  std::vector<LocalShard> of_sharded_tensor() const {
    std::vector<LocalShard> shards;
    for (const Value* each : items_of(state_[0])) {
      const Value& metadata = attribute(*each, "metadata");
      const Shape offsets = sizes(attribute(metadata, "shard_offsets"), "a shard's offsets");
      const Shape counts = sizes(attribute(metadata, "shard_sizes"), "a shard's sizes");
      if (offsets.size() != counts.size()) refuse_unreadable("a shard's offsets");
      HeldRanges held(counts.size());
      for (std::size_t axis = 0; axis < counts.size(); ++axis) {
        if (counts[axis] > 0) held[axis] = {{offsets[axis], counts[axis]}};
      }
      shards.push_back(shard(attribute(*each, "tensor"), std::move(held)));
    }
    if (shards.empty()) shards.push_back(nothing());
    return shards;
  }

 private:
  [[noreturn]] static void refuse_unreadable(std::string_view what) {
    fail(ErrorCode::Malformed, "damaged, or of an unknown version of torch: {} cannot be read",
         what);
  }

  Shape sizes(const Value& value, std::string_view what) const {
    std::optional<Shape> read = sizes_in(value, budget_);
    if (!read) refuse_unreadable(what);
    return std::move(*read);
  }

  LocalShard nothing() const {
    return {{{.dtype = dtype_, .shape = {0}}, layout_in_memory("")}, {whole_, {}}};
  }

  LocalShard shard(const Value& local, HeldRanges held) const {
    const bool is_parameter = local.callee().starts_with("torch._utils._rebuild_parameter");
    std::optional<Array> array = finder_.find(is_parameter ? local[kArguments][0] : local);
    if (!array || !array->other.empty()) {
      fail(ErrorCode::Unsupported, "its local tensor is no plain tensor");
    }
    budget_.spend(sizeof(LocalShard));
    const Shape expected = local_shape(held);
    // An empty shard may have any shape.
    if (array->info.shape != expected &&
        (element_count(expected) != 0 || element_count(array->info.shape) != 0)) {
      fail(ErrorCode::ShapeMismatch, "its local tensor is {}, and its placements make that {}",
           to_string(array->info.shape), to_string(expected));
    }
    return {std::move(*array), {whole_, std::move(held)}};
  }

  /// Older versions of torch keep a tensor of the ranks. Newer ones keep a layout, in which a
  /// dimension may be several that were flattened.
  Shape shape_of_mesh(const Value& mesh) const {
    for (const char* key : {"mesh", "_mesh"}) {
      if (const std::optional<Array> ranks = finder_.find(attribute(mesh, key))) {
        return ranks->info.shape;
      }
    }
    const Value& layout = attribute(mesh, "_layout");
    const Value& axes = attribute(layout, "axes");
    Shape shape;
    for (const Value* axis :
         items_of(axes.kind != Kind::None ? axes : attribute(layout, "shape"))) {
      budget_.spend(sizeof(std::int64_t));
      const Value& lengths = axis->kind == Kind::Call ? attribute(*axis, "shape") : *axis;
      const std::optional<std::int64_t> length = size_in(lengths);
      shape.push_back(length ? *length : element_count(sizes(lengths, "its mesh")));
    }
    return shape;
  }

  std::vector<MeshCut> cuts_of(const Value& spec, const Shape& coordinate,
                               const Shape& mesh) const {
    const std::span<Value* const> placements = items_of(attribute(spec, "placements"));
    if (placements.size() != mesh.size() || coordinate.size() != mesh.size()) {
      refuse_unreadable("its mesh");
    }
    const auto small = [](std::optional<std::int64_t> number) {
      if (!number || *number > INT_MAX) refuse_unreadable("its placement");
      return static_cast<int>(*number);
    };
    std::vector<MeshCut> cuts;
    for (std::size_t i = 0; i < placements.size(); ++i) {
      const Value& placement = *placements[i];
      const std::string_view kind = last_part(placement.callee());
      if (kind == "Replicate") continue;
      if (kind != "Shard" && kind != "_StridedShard") {
        fail(ErrorCode::Unsupported,
             "its placement {} is no part of the values; save it as Shard or Replicate",
             in_quotes(kind));
      }
      cuts.push_back({small(size_in(attribute(placement, "dim"))), small(coordinate[i]),
                      small(mesh[i]),
                      kind == "Shard" ? 1 : small(size_in(attribute(placement, "split_factor")))});
    }
    if (std::ranges::all_of(cuts, [](const MeshCut& cut) { return cut.split_factor == 1; })) {
      require_mesh_order(attribute(spec, "shard_order"));
    }
    return cuts;
  }

  /// Each entry has an axis, and the dimensions of the mesh in the order in which they cut it.
  void require_mesh_order(const Value& shard_order) const {
    for (const Value* each : items_of(shard_order)) {
      budget_.spend(sizeof(Shape));
      if (std::ranges::is_sorted(sizes((*each)[kArguments][1], "its shard order"))) continue;
      fail(ErrorCode::Unsupported, "its mesh cuts it in another order than its placements give");
    }
  }

  const ArrayFinder& finder_;
  Budget& budget_;
  DType dtype_;
  Shape whole_;
  const Value& state_;
};

}  // namespace

bool is_distributed_tensor(const Value& value) {
  const std::string_view name = subclass_of(value);
  return name == "DTensor" || name == "ShardedTensor";
}

std::vector<LocalShard> local_shards(const Value& tensor, const ArrayFinder& finder,
                                     Budget& budget) {
  const ShardReader reader(tensor, finder, budget);
  return subclass_of(tensor) == "DTensor" ? reader.of_dtensor() : reader.of_sharded_tensor();
}

}  // namespace loadstone::formats::pytorch
