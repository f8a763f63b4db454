#include "loadstone/tensor_parallel.h"

#include <algorithm>

#include "core/messages.h"
#include "formats/quantization.h"
#include "loadstone/model_config.h"
#include "models/gguf/keys.h"
#include "models/gguf/tensors.h"
#include "models/names.h"

namespace loadstone::models {
namespace {

/// A kind of matrix in every layer, under transformers' name.
struct Projection {
  const char* name;
  int axis;
  Segment segment;
};

bool shares_out_heads(const Config& config, std::int64_t ranks) {
  const std::int64_t kv_heads = config.num_key_value_heads;
  return ranks <= kv_heads || (ranks % kv_heads == 0 && config.num_attention_heads % ranks == 0);
}

void require_heads_fit(const Checkpoint& checkpoint, const Config& config, int world_size) {
  if (world_size < 1) {
    fail(ErrorCode::InvalidArgument, "{}: a world cannot have size {}", checkpoint.name(),
         world_size);
  }
  if (shares_out_heads(config, world_size)) return;
  fail(ErrorCode::Unsupported,
       "{0}: {1} heads with {2} KV heads cannot be shared out among {3} ranks; use at most {2} "
       "ranks, or a multiple of {2} that divides {1}",
       checkpoint.name(), config.num_attention_heads, config.num_key_value_heads, world_size);
}

std::vector<Projection> projections(const Config& config, int world_size) {
  const std::int64_t heads = config.num_attention_heads;
  const std::int64_t kv_heads = config.num_key_value_heads;
  // The query heads of one KV head stay together, unless several ranks have that KV head.
  const Segment queries{heads * config.head_dim, world_size <= kv_heads ? kv_heads : heads};
  const Segment keys{kv_heads * config.head_dim, kv_heads};
  const Segment inner{config.intermediate_size};
  return {{"self_attn.q_proj", 0, queries}, {"self_attn.k_proj", 0, keys},
          {"self_attn.v_proj", 0, keys},    {"self_attn.o_proj", 1, queries},
          {"mlp.gate_proj", 0, inner},      {"mlp.up_proj", 0, inner},
          {"mlp.down_proj", 1, inner}};
}

/// A matrix that stayed whole beside others that are cut would give wrong sums.
void require_covered(const Checkpoint& layers, const std::vector<ShardRule>& rules) {
  std::vector<std::string> globs;
  globs.reserve(rules.size());
  for (const ShardRule& rule : rules) globs.push_back(rule.glob);
  const Selector is_cut(std::move(globs));
  for (const TensorInfo& info : layers.infos()) {
    const std::string_view scheme = info.quantization;
    if (!scheme.empty() && scheme != formats::kMlx && scheme != formats::kScaledFp8) {
      fail(ErrorCode::Unsupported,
           "{}: tensor {} is part of a quantised weight ({}), which this version cannot shard",
           layers.name(), in_quotes(info.name), scheme);
    }
    if (info.shape.size() < 2 || is_cut(info)) continue;
    if (!scheme.empty() && !info.name.ends_with(".weight"))
      continue;  // Scales follow their weight.
    fail(ErrorCode::Unsupported, "{}: no built-in rule cuts tensor {}; give rules of your own",
         layers.name(), in_quotes(info.name));
  }
}

std::string name_in_gguf(const Projection& projection, const Config& config) {
  const std::vector<gguf::Counterparts> modules = gguf::layer_modules(config);
  return std::ranges::find(modules, projection.name, &gguf::Counterparts::in_text_model)->in_gguf;
}

std::string name_in(const Scope& scope, const char* name) { return (scope / name).prefix(); }

}  // namespace

std::vector<ShardRule> tensor_parallel_rules(const Checkpoint& checkpoint, int world_size) {
  const Config config = read_config(checkpoint);
  require_heads_fit(checkpoint, config, world_size);
  const bool is_gguf = gguf::is_model(checkpoint);
  const Scope root(checkpoint);
  const Scope text = text_scope(root);
  const std::string layers = is_gguf ? "blk" : name_in(text, "layers");

  std::vector<ShardRule> rules;
  for (const Projection& each : projections(config, world_size)) {
    const std::string module =
        fmt::format("{}.*.{}", layers, is_gguf ? name_in_gguf(each, config) : each.name);
    rules.push_back({module + ".weight", each.axis, {each.segment}});
    if (each.axis == 0) rules.push_back({module + ".bias", 0, {each.segment}});
  }
  rules.push_back({is_gguf ? gguf::kEmbeddingTensor : name_in(text, "embed_tokens.weight")});
  rules.push_back({is_gguf ? gguf::kHeadTensor : name_in(head_scope(root), "weight")});
  rules.push_back({is_gguf ? "output.bias" : name_in(head_scope(root), "bias")});
  std::erase_if(rules, [&](const ShardRule& rule) {
    return std::ranges::none_of(checkpoint.infos(), Selector(rule.glob));
  });
  require_covered(checkpoint.filter(layers + ".*"), rules);
  if (rules.empty()) {
    fail(ErrorCode::TensorNotFound,
         "{}: no tensor has the name of one of {}'s matrices; shard it before renaming them",
         checkpoint.name(), config.architecture);
  }
  return rules;
}

}  // namespace loadstone::models
