#include "models/blocks/classic.h"

namespace loadstone::models {

TensorRows classic_decoder_rows(std::string_view qkv, std::string_view attention_bias) {
  TensorRows rows = llama_rows({.output_bias = attention_bias, .mlp_bias = kAlwaysBiased});
  replace_roles(rows, {"q_proj", "k_proj", "v_proj"}, {fused_qkv_row(qkv, attention_bias)});
  replace_roles(rows, {"gate_proj"});
  for (TensorRow& row : rows) {
    if (row.kind == WeightClass::Norm) row.bias = kAlwaysBiased;
  }
  return rows;
}

}  // namespace loadstone::models
