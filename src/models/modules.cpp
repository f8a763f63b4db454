#include "loadstone/models.h"
#include "models/names.h"

namespace loadstone::models {
namespace {

RmsNorm norm_of(const Scope& scope, std::int64_t size, const Config& config) {
  return {scope, size, config.rms_norm_eps, config.norms_add_one};
}

std::string joined(const std::string& prefix, const std::string& name) {
  return prefix.empty() ? name : prefix + '.' + name;
}

void visit_if_held(const std::string& name, Tensor& tensor, const Visitor& visitor) {
  if (tensor.data() != nullptr) visitor(name, tensor);
}

/// Throws, naming the scheme, for a weight that cannot be decoded, under whatever name.
std::optional<Scaling> scaling_of(const Scope& module) {
  if (module.contains("weight")) return module.dtype() ? std::nullopt : module.scaling("weight");
  for (const std::string& name : module.names()) module.scaling(name);
  return std::nullopt;
}

bool has_shape(const Shape& shape, std::int64_t rows, std::int64_t columns) {
  return shape.size() == 2 && (rows == kAnyLength || shape[0] == rows) &&
         (columns == kAnyLength || shape[1] == columns);
}

}  // namespace

Matrix::Matrix(const Scope& scope, std::int64_t row_count, std::int64_t column_count)
    : scaling(scaling_of(scope)) {
  if (scaling && has_shape(scaling->shape, row_count, column_count)) {
    weight = scope.get_raw("weight");
    scales = scope.get_raw(scaling->scales);
    if (!scaling->biases.empty()) biases = scope.get_raw(scaling->biases);
    for (const std::string& name : scaling->others) other_scales.emplace(name, scope.get_raw(name));
  } else {
    // A misshapen weight is asked for decoded, so that the scope reports the shape of its values.
    weight = scope.get("weight", {row_count, column_count},
                       {.dtype = scaling ? std::optional(DType::F32) : std::nullopt});
    scaling.reset();
  }
  const Shape& shape = scaling ? scaling->shape : weight.shape();
  rows = shape[0];
  columns = shape[1];
}

void Matrix::visit(const std::string& prefix, const Visitor& visitor) {
  visit_if_held(joined(prefix, "weight"), weight, visitor);
  if (scaling && scales) visit_if_held(joined(prefix, scaling->scales), *scales, visitor);
  if (scaling && biases) visit_if_held(joined(prefix, scaling->biases), *biases, visitor);
  for (auto& [name, tensor] : other_scales) visit_if_held(joined(prefix, name), tensor, visitor);
  if (!lora) return;
  visit_if_held(joined(prefix, "lora_A.weight"), lora->a, visitor);
  visit_if_held(joined(prefix, "lora_B.weight"), lora->b, visitor);
  if (lora->row_scales)
    visit_if_held(joined(prefix, "lora_row_scales"), *lora->row_scales, visitor);
  if (lora->column_scales) {
    visit_if_held(joined(prefix, "lora_column_scales"), *lora->column_scales, visitor);
  }
}

Linear::Linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs,
               std::optional<bool> has_bias)
    : Matrix(scope, outputs, inputs) {
  if (has_bias.value_or(scope.contains("bias"))) bias = scope.get("bias", {rows});
}

void Linear::visit(const std::string& prefix, const Visitor& visitor) {
  Matrix::visit(prefix, visitor);
  if (bias) visit_if_held(joined(prefix, "bias"), *bias, visitor);
}

RmsNorm::RmsNorm(const Scope& scope, std::int64_t size, double epsilon, bool adds_one)
    : weight(scope.get("weight", {size})), eps(epsilon), add_one(adds_one) {}

void RmsNorm::visit(const std::string& prefix, const Visitor& visitor) {
  visit_if_held(joined(prefix, "weight"), weight, visitor);
}

Tensor RmsNorm::scale() const {
  if (!add_one) return weight.cast(DType::F32);
  const Tensor factors = weight.to({}).cast(DType::F32);
  for (float& factor : factors.span<float>()) factor += 1;
  return factors.to(weight.device());
}

Attention::Attention(const Scope& scope, const Config& config) {
  const std::int64_t queries = config.num_attention_heads * config.head_dim;
  const std::int64_t keys = config.num_key_value_heads * config.head_dim;
  q_proj = Linear(scope / "q_proj", config.hidden_size, queries, config.qkv_bias);
  k_proj = Linear(scope / "k_proj", config.hidden_size, keys, config.qkv_bias);
  v_proj = Linear(scope / "v_proj", config.hidden_size, keys, config.qkv_bias);
  o_proj = Linear(scope / "o_proj", queries, config.hidden_size, config.o_proj_bias);
  if (!config.qk_norm) return;
  q_norm = norm_of(scope / "q_norm", config.head_dim, config);
  k_norm = norm_of(scope / "k_norm", config.head_dim, config);
}

void Attention::visit(const std::string& prefix, const Visitor& visitor) {
  q_proj.visit(joined(prefix, "q_proj"), visitor);
  k_proj.visit(joined(prefix, "k_proj"), visitor);
  v_proj.visit(joined(prefix, "v_proj"), visitor);
  o_proj.visit(joined(prefix, "o_proj"), visitor);
  if (q_norm) q_norm->visit(joined(prefix, "q_norm"), visitor);
  if (k_norm) k_norm->visit(joined(prefix, "k_norm"), visitor);
}

Mlp::Mlp(const Scope& scope, const Config& config)
    : gate_proj(scope / "gate_proj", config.hidden_size, config.intermediate_size, config.mlp_bias),
      up_proj(scope / "up_proj", config.hidden_size, config.intermediate_size, config.mlp_bias),
      down_proj(scope / "down_proj", config.intermediate_size, config.hidden_size,
                config.mlp_bias) {}

void Mlp::visit(const std::string& prefix, const Visitor& visitor) {
  gate_proj.visit(joined(prefix, "gate_proj"), visitor);
  up_proj.visit(joined(prefix, "up_proj"), visitor);
  down_proj.visit(joined(prefix, "down_proj"), visitor);
}

Layer::Layer(const Scope& scope, const Config& config)
    : attention(scope / "self_attn", config), mlp(scope / "mlp", config) {
  const auto norm = [&](const char* name) {
    return norm_of(scope / name, config.hidden_size, config);
  };
  attention_norm = norm(kInputNorm);
  mlp_norm = norm(config.sandwich_norms ? kPreFeedforwardNorm : kPostAttentionNorm);
  if (!config.sandwich_norms) return;
  attention_output_norm = norm(kPostAttentionNorm);
  mlp_output_norm = norm(kPostFeedforwardNorm);
}

void Layer::visit(const std::string& prefix, const Visitor& visitor) {
  attention_norm.visit(joined(prefix, kInputNorm), visitor);
  attention.visit(joined(prefix, "self_attn"), visitor);
  if (attention_output_norm) {
    attention_output_norm->visit(joined(prefix, kPostAttentionNorm), visitor);
  }
  mlp_norm.visit(joined(prefix, attention_output_norm ? kPreFeedforwardNorm : kPostAttentionNorm),
                 visitor);
  mlp.visit(joined(prefix, "mlp"), visitor);
  if (mlp_output_norm) mlp_output_norm->visit(joined(prefix, kPostFeedforwardNorm), visitor);
}

}  // namespace loadstone::models
