#include "loadstone/tensor_parallel.h"

#include <algorithm>

#include "core/messages.h"
#include "models/common_keys.h"
#include "models/config.h"
#include "models/model.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

struct HeadCounts {
  std::int64_t queries;
  std::int64_t keys;
};

HeadCounts heads_shared_out(const Model& model, int world_size) {
  const Hyperparameters& sizes = model.hyperparameters();
  if (model.family()->is_decoder) decoder_config(sizes);  // For its checks.
  const std::int64_t heads = sizes.size(keys::kHeads.key);
  const bool has_key_heads = model.family()->key(keys::kKeyHeads.key) != nullptr;
  const std::int64_t key_heads = has_key_heads ? sizes.size(keys::kKeyHeads.key) : heads;
  if (world_size < 1) {
    fail(ErrorCode::InvalidArgument, "{}: a world cannot have size {}", model.checkpoint().name(),
         world_size);
  }
  if (world_size > key_heads && (world_size % key_heads != 0 || heads % world_size != 0)) {
    fail(ErrorCode::Unsupported,
         "{0}: {1} heads with {2} KV heads cannot be shared out among {3} ranks; use at most {2} "
         "ranks, or a multiple of {2} that divides {1}",
         model.checkpoint().name(), heads, key_heads, world_size);
  }
  // The query heads of one KV head stay together, unless several ranks have that KV head.
  return {world_size <= key_heads ? key_heads : heads, key_heads};
}

void add_rules(const Model& model, const TensorRow& row, const HeadCounts& heads,
               std::vector<ShardRule>& rules) {
  const int axis = row.cut == Cut::Columns || row.cut == Cut::QueryHeadColumns ? 1 : 0;
  std::vector<Segment> segments;
  if (row.is_per_layer()) {
    Segment& segment = segments.emplace_back(Segment{model.hyperparameters().shape_of(row)[axis]});
    if (row.cut == Cut::KeyHeadRows) segment.heads = heads.keys;
    if (row.cut == Cut::QueryHeadRows || row.cut == Cut::QueryHeadColumns)
      segment.heads = heads.queries;
  }
  const int stack = model.is_gguf() && row.is_per_expert() ? 1 : 0;
  const std::string module = model.names().glob(row);
  rules.push_back({module + ".weight", axis + stack, segments});
  if (axis == 0) rules.push_back({module + ".bias", stack, segments});
}

/// A matrix of a layer that stayed whole beside others that are cut would give wrong sums.
void require_covered(const Model& model, const std::vector<ShardRule>& rules) {
  std::vector<std::string> globs;
  globs.reserve(rules.size());
  for (const ShardRule& rule : rules) globs.push_back(rule.glob);
  const Selector is_cut(std::move(globs));
  const std::string any_layer =
      model.names().glob(*std::ranges::find_if(model.family()->tensors, &TensorRow::is_per_layer));
  const Checkpoint layers = model.checkpoint().filter(any_layer.substr(0, any_layer.find('*') + 1));
  for (const TensorInfo& info : layers.infos()) {
    const schemes::Scheme* scheme = schemes::find_scheme(info.quantization);
    if (scheme != nullptr && scheme->cut == nullptr) {
      fail(ErrorCode::Unsupported,
           "{}: tensor {} is part of a quantised weight ({}), which this version cannot shard",
           layers.name(), in_quotes(info.name), scheme->name);
    }
    const bool follows_its_weight = scheme != nullptr && !info.name.ends_with(".weight");
    if (info.shape.size() < 2 || follows_its_weight || is_cut(info)) continue;
    if (const auto slot = model.slot_of(info.name); slot && slot->row->cut == Cut::None) continue;
    fail(ErrorCode::Unsupported, "{}: no built-in rule cuts tensor {}; give rules of your own",
         layers.name(), in_quotes(info.name));
  }
}

}  // namespace

std::vector<ShardRule> tensor_parallel_rules(const Checkpoint& checkpoint, int world_size) {
  const Model model(checkpoint);
  const HeadCounts heads = heads_shared_out(model, world_size);
  std::vector<ShardRule> rules;
  for (const bool in_layers : {true, false}) {
    for (const TensorRow& row : model.family()->tensors) {
      if (row.cut != Cut::None && row.is_per_layer() == in_layers)
        add_rules(model, row, heads, rules);
    }
  }
  std::erase_if(rules, [&](const ShardRule& rule) {
    return std::ranges::none_of(checkpoint.infos(), Selector(rule.glob));
  });
  require_covered(model, rules);
  if (rules.empty()) {
    fail(ErrorCode::TensorNotFound,
         "{}: no tensor has the name of one of {}'s matrices; shard it before renaming them",
         checkpoint.name(), model.family()->name);
  }
  return rules;
}

}  // namespace loadstone::models
