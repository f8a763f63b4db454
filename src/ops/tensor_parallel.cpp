#include "loadstone/tensor_parallel.h"

#include <algorithm>

#include "core/messages.h"
#include "models/blocks/keys.h"
#include "models/config.h"
#include "models/model.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

/// Makes the rules for one model and one number of ranks.
class RuleMaker {
 public:
  RuleMaker(const Model& model, int world_size)
      : model_(model), sizes_(model.hyperparameters()), world_size_(world_size) {
    check_config(sizes_);
    if (world_size < 1) {
      fail(ErrorCode::InvalidArgument, "{}: a world cannot have size {}", model.checkpoint().name(),
           world_size);
    }
  }

  std::vector<ShardRule> make() && {
    const Family& family = sizes_.family();
    // Where layers differ in size, each has rules of its own.
    const bool layers_differ =
        std::ranges::any_of(family.keys, [](const KeyRow& row) { return row.in_layer != nullptr; });
    for (int layer = layers_differ ? 0 : -1; layer < (layers_differ ? sizes_.layer_count() : 0);
         ++layer) {
      for (const TensorRow& row : family.tensors) {
        if (row.is_per_layer()) add_row(row, layer);
      }
    }
    for (const StackRow& stack : family.stacks) add_stack(stack);
    for (const TensorRow& row : family.tensors) {
      if (!row.is_per_layer()) add_row(row, -1);
    }
    return std::move(rules_);
  }

 private:
  /// How many parts of an axis stay whole, where `key` counts its heads.
  std::int64_t whole_parts(std::string_view key, int layer) const {
    if (key.empty()) return 0;
    const std::int64_t count = sizes_.size(key, layer);
    if (key != keys::kHeads.key && key != keys::kKeyHeads.key) {
      if (world_size_ <= count) return count;
      fail(ErrorCode::Unsupported, "{}: {} is {}, so there can be at most so many ranks",
           model_.checkpoint().name(), key, count);
    }
    const std::int64_t heads = sizes_.size(keys::kHeads.key, layer);
    const std::int64_t key_heads = sizes_.size(keys::kKeyHeads.key, layer);
    if (world_size_ > key_heads && (world_size_ % key_heads != 0 || heads % world_size_ != 0)) {
      fail(ErrorCode::Unsupported,
           "{0}: {1} heads with {2} KV heads cannot be shared out among {3} ranks; use at most {2} "
           "ranks, or a multiple of {2} that divides {1}",
           model_.checkpoint().name(), heads, key_heads, world_size_);
    }
    // The query heads of one KV head stay together, unless several ranks have that KV head.
    return world_size_ <= key_heads ? key_heads : count;
  }

  bool is_stored(const std::string& glob) const {
    return std::ranges::any_of(model_.checkpoint().infos(), Selector(glob));
  }

  void add(std::string glob, int axis, const std::vector<Segment>& segments) {
    if (is_stored(glob)) rules_.push_back({std::move(glob), axis, segments});
  }

  /// A scheme may store a weight under another name, and a `Conv1D` as a linear layer's.
  void add_weight(const std::string& glob, int axis, const std::vector<Segment>& segments,
                  bool is_conv1d = false) {
    std::vector<std::string> globs{glob};
    if (has_scaled_weights_) std::ranges::copy(schemes::stored_names(glob), back_inserter(globs));
    for (const std::string& each : globs) {
      const auto found = std::ranges::find_if(model_.checkpoint().infos(), Selector(each));
      if (found == model_.checkpoint().infos().end()) continue;
      const schemes::Scheme* scheme = schemes::find_scheme(found->quantization);
      const bool is_transposed = is_conv1d && (scheme == nullptr || !scheme->transposes_conv1d);
      rules_.push_back({each, is_transposed ? 1 - axis : axis, segments});
    }
  }

  void add_row(const TensorRow& row, int layer) {
    const Cut& cut = row.cut;
    const std::string module = model_.names().glob(row, layer);
    const std::string weight = row.is_parameter ? module : module + ".weight";
    if (cut.axis < 0 || !is_stored(row.is_parameter ? module : module + ".*")) return;
    if (model_.is_gguf()) require_same_order(row);
    std::vector<Segment> segments;
    segments.reserve(cut.parts.size());
    for (const Cut::Part& part : cut.parts) {
      segments.push_back({sizes_.evaluate(part.length, layer), whole_parts(part.heads, layer)});
    }
    if (segments.empty() && row.is_per_layer()) {
      segments.push_back({sizes_.shape_of({&row, layer})[cut.axis], whole_parts(cut.heads, layer)});
    }
    const int stack = model_.is_gguf() && row.is_per_expert() ? 1 : 0;
    add_weight(weight, cut.axis + stack, segments, row.is_conv1d && !model_.is_gguf());
    if (cut.axis == 0) add(module + ".bias", stack, segments);
  }

  void add_stack(const StackRow& stack) {
    const TensorRow& row = *sizes_.family().tensor(stack.roles.front());
    const std::int64_t length = sizes_.shape_of({&row})[row.cut.axis];
    std::vector<Segment> segments(stack.roles.size(), Segment{length});
    if (stack.alternates) segments = {{length * std::ssize(stack.roles), length}};
    add_weight(model_.names().in_body(stack.name, -1),
               stack.is_transposed ? 2 - row.cut.axis : 1 + row.cut.axis, segments);
    if (row.cut.axis == 0 && !stack.bias.empty())
      add(model_.names().in_body(stack.bias, -1), 1, segments);
  }

  /// A row's cut describes the Hub's order of heads.
  void require_same_order(const TensorRow& row) const {
    const auto keeps_heads = [](const Transform& each) {
      return each.kind == Transform::Kind::InterleaveHeadHalves;
    };
    if (std::ranges::all_of(row.transforms, keeps_heads)) return;
    fail(ErrorCode::Unsupported,
         "{}: GGUF has the {} of {} in another order or shape; shard its from_gguf view",
         model_.checkpoint().name(), row.role, sizes_.family().name);
  }

  const Model& model_;
  const Hyperparameters& sizes_;
  int world_size_;
  bool has_scaled_weights_ = std::ranges::any_of(model_.checkpoint().infos(), schemes::has_scales);
  std::vector<ShardRule> rules_;
};

bool is_biases_of_stack(const Model& model, const std::string& name) {
  return std::ranges::any_of(model.family()->stacks, [&](const StackRow& stack) {
    return layer_named(stack.bias, model.bare(name)).has_value();
  });
}

/// A matrix of a layer that stayed whole beside others that are cut would give wrong sums.
void require_covered(const Model& model, const std::vector<ShardRule>& rules) {
  std::vector<std::string> globs;
  globs.reserve(rules.size());
  for (const ShardRule& rule : rules) globs.push_back(rule.glob);
  const Selector is_cut(std::move(globs));
  const Selector is_buffer(model.family()->buffers);
  const Checkpoint layers =
      model.checkpoint().filter(model.names().layer_prefix(model.family()->tensors, -1) + '*');
  for (const TensorInfo& info : layers.infos()) {
    const schemes::Scheme* scheme = schemes::find_scheme(info.quantization);
    if (scheme != nullptr && scheme->cut == nullptr) {
      fail(ErrorCode::Unsupported,
           "{}: tensor {} is part of a quantised weight ({}), which this version cannot shard",
           layers.name(), in_quotes(info.name), scheme->name);
    }
    const bool follows_its_weight = model.catalog().is_part(model.catalog().index_of(info.name));
    if (info.shape.size() < 2 || follows_its_weight || is_cut(info)) continue;
    const std::optional<Slot> slot = model.slot_of(info.name);
    const bool stays_whole = slot ? slot->row->cut.axis < 0 || info.name.ends_with(".bias")
                                  : is_biases_of_stack(model, info.name) || is_buffer(info);
    if (stays_whole) continue;
    fail(ErrorCode::Unsupported, "{}: no built-in rule cuts tensor {}; give rules of your own",
         layers.name(), in_quotes(info.name));
  }
}

}  // namespace

std::vector<ShardRule> tensor_parallel_rules(const Checkpoint& checkpoint, int world_size) {
  const Model model(checkpoint);
  std::vector<ShardRule> rules = RuleMaker(model, world_size).make();
  require_covered(model, rules);
  if (rules.empty()) {
    fail(ErrorCode::TensorNotFound,
         "{}: no tensor has the name of one of {}'s matrices; shard it before renaming them",
         checkpoint.name(), model.family()->name);
  }
  return rules;
}

}  // namespace loadstone::models
