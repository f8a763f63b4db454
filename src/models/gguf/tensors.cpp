#include "models/gguf/tensors.h"

#include "core/messages.h"
#include "models/architectures.h"
#include "models/names.h"

namespace loadstone::models::gguf {
namespace {

Change change_of_norms(const Config& config) {
  return config.norms_add_one ? Change::OneAdded : Change::None;
}

}  // namespace

std::vector<Counterparts> layer_modules(const Config& config) {
  const Change norm = change_of_norms(config);
  const Change rotated = find_architecture(config.architecture)->llama_cpp.pairs_neighbours
                             ? Change::HalvesInterleaved
                             : Change::None;
  std::vector<Counterparts> modules{
      {"attn_norm", kInputNorm, norm},
      {"attn_q", "self_attn.q_proj", rotated},
      {"attn_k", "self_attn.k_proj", rotated},
      {"attn_v", "self_attn.v_proj"},
      {"attn_q_norm", "self_attn.q_norm", norm},
      {"attn_k_norm", "self_attn.k_norm", norm},
      {"attn_output", "self_attn.o_proj"},
      {"ffn_norm", config.sandwich_norms ? kPreFeedforwardNorm : kPostAttentionNorm, norm},
      {"ffn_gate", "mlp.gate_proj"},
      {"ffn_up", "mlp.up_proj"},
      {"ffn_down", "mlp.down_proj"}};
  if (config.sandwich_norms) {
    modules.push_back({"post_attention_norm", kPostAttentionNorm, norm});
    modules.push_back({"post_ffw_norm", kPostFeedforwardNorm, norm});
  }
  return modules;
}

std::vector<Counterparts> inner_tensors(const Config& config) {
  const std::vector<Counterparts> modules = layer_modules(config);
  std::vector<Counterparts> all;
  for (std::size_t layer = 0; layer < config.layers.size(); ++layer) {
    for (const Counterparts& module : modules) {
      for (const char* part : {"weight", "bias"}) {
        all.push_back({fmt::format("blk.{}.{}.{}", layer, module.in_gguf, part),
                       fmt::format("layers.{}.{}.{}", layer, module.in_text_model, part),
                       module.change});
      }
    }
  }
  all.push_back({"output_norm.weight", "norm.weight", change_of_norms(config)});
  return all;
}

void add_entry(engine::Entries& entries, const engine::Catalog& catalog, std::size_t index,
               std::string name, engine::StepPtr step) {
  TensorInfo info = catalog.info(index);
  info.name = std::move(name);
  if (step != catalog.step(index)) {
    if (step->shape() != info.shape) fail_splits_blocks(info.dtype);
    info.dtype = step->dtype();
    info.bytes = byte_count(info.dtype, info.shape);
    info.location.reset();
  }
  entries.add(std::move(info), std::move(step));
}

}  // namespace loadstone::models::gguf
