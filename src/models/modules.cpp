#include "loadstone/models.h"
#include "models/decoder_rows.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

/// `q_proj`, of `self_attn.q_proj`.
std::string own_name(std::string_view role) {
  const std::string name = name_in_layer(role);
  return name.substr(name.find('.') + 1);
}

/// `self_attn`, of `self_attn.q_proj`.
std::string parent_name(std::string_view role) {
  const std::string name = name_in_layer(role);
  return name.substr(0, name.find('.'));
}

Linear linear_in(const Scope& parent, std::string_view role, const Config& config, bool has_bias) {
  const Shape shape = decoder_shape(config, role);
  return {parent / own_name(role), shape[1], shape[0], has_bias};
}

RmsNorm norm_at(const Scope& scope, std::string_view role, const Config& config) {
  return {scope, decoder_shape(config, role)[0], config.rms_norm_eps, config.norms_add_one};
}

std::string dotted(const std::string& prefix, const std::string& name) {
  return prefix.empty() ? name : prefix + '.' + name;
}

void visit_if_held(const std::string& name, Tensor& tensor, const Visitor& visitor) {
  if (tensor.data() != nullptr) visitor(name, tensor);
}

/// What the module calls its weight, as some schemes rename it. Throws, naming the scheme, for a
/// weight of another name that cannot be decoded.
std::string weight_name_in(const Scope& module) {
  if (!module.contains("weight")) {
    for (const std::string& name : module.names()) {
      // A weight that is to be decoded may have parts outside its module, which `scaling` refuses.
      const TensorInfo info = module.info(name);
      if ((module.dtype() && schemes::decoded_name(info) != info.name) || module.scaling(name))
        return name;
    }
  }
  return "weight";
}

bool has_shape(const Shape& shape, std::int64_t rows, std::int64_t columns) {
  return shape.size() == 2 && (rows == kAnyLength || shape[0] == rows) &&
         (columns == kAnyLength || shape[1] == columns);
}

}  // namespace

Matrix::Matrix(const Scope& scope, std::int64_t row_count, std::int64_t column_count)
    : weight_name(weight_name_in(scope)) {
  const std::string stored_name = weight_name;
  if (!scope.dtype() && scope.contains(stored_name)) scaling = scope.scaling(stored_name);
  if (scaling && has_shape(scaling->shape, row_count, column_count)) {
    weight = scope.get_raw(stored_name);
    scales = scope.get_raw(scaling->scales);
    if (!scaling->biases.empty()) biases = scope.get_raw(scaling->biases);
    for (const std::string& name : scaling->others) other_scales.emplace(name, scope.get_raw(name));
  } else {
    // A misshapen weight is asked for decoded, so that the scope reports the shape of its values.
    weight = scope.get(stored_name, {row_count, column_count},
                       {.dtype = scaling ? std::optional(DType::F32) : std::nullopt});
    scaling.reset();
    weight_name = "weight";
  }
  const Shape& shape = scaling ? scaling->shape : weight.shape();
  rows = shape[0];
  columns = shape[1];
}

void Matrix::visit(const std::string& prefix, const Visitor& visitor) {
  visit_if_held(dotted(prefix, weight_name), weight, visitor);
  if (scaling && scales) visit_if_held(dotted(prefix, scaling->scales), *scales, visitor);
  if (scaling && biases) visit_if_held(dotted(prefix, scaling->biases), *biases, visitor);
  for (auto& [name, tensor] : other_scales) visit_if_held(dotted(prefix, name), tensor, visitor);
  if (!lora) return;
  visit_if_held(dotted(prefix, "lora_A.weight"), lora->a, visitor);
  visit_if_held(dotted(prefix, "lora_B.weight"), lora->b, visitor);
  if (lora->row_scales)
    visit_if_held(dotted(prefix, "lora_row_scales"), *lora->row_scales, visitor);
  if (lora->column_scales) {
    visit_if_held(dotted(prefix, "lora_column_scales"), *lora->column_scales, visitor);
  }
}

Linear::Linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs,
               std::optional<bool> has_bias)
    : Matrix(scope, outputs, inputs) {
  if (has_bias.value_or(scope.contains("bias"))) bias = scope.get("bias", {rows});
}

void Linear::visit(const std::string& prefix, const Visitor& visitor) {
  Matrix::visit(prefix, visitor);
  if (bias) visit_if_held(dotted(prefix, "bias"), *bias, visitor);
}

RmsNorm::RmsNorm(const Scope& scope, std::int64_t size, double epsilon, bool adds_one)
    : weight(scope.get("weight", {size})), eps(epsilon), add_one(adds_one) {}

void RmsNorm::visit(const std::string& prefix, const Visitor& visitor) {
  visit_if_held(dotted(prefix, "weight"), weight, visitor);
}

Tensor RmsNorm::scale() const {
  if (!add_one) return weight.cast(DType::F32);
  const Tensor factors = weight.to({}).cast(DType::F32);
  for (float& factor : factors.span<float>()) factor += 1;
  return factors.to(weight.device());
}

Attention::Attention(const Scope& scope, const Config& config)
    : q_proj(linear_in(scope, "q_proj", config, config.qkv_bias)),
      k_proj(linear_in(scope, "k_proj", config, config.qkv_bias)),
      v_proj(linear_in(scope, "v_proj", config, config.qkv_bias)),
      o_proj(linear_in(scope, "o_proj", config, config.o_proj_bias)) {
  if (!config.qk_norm) return;
  q_norm = norm_at(scope / own_name("q_norm"), "q_norm", config);
  k_norm = norm_at(scope / own_name("k_norm"), "k_norm", config);
}

void Attention::visit(const std::string& prefix, const Visitor& visitor) {
  q_proj.visit(dotted(prefix, own_name("q_proj")), visitor);
  k_proj.visit(dotted(prefix, own_name("k_proj")), visitor);
  v_proj.visit(dotted(prefix, own_name("v_proj")), visitor);
  o_proj.visit(dotted(prefix, own_name("o_proj")), visitor);
  if (q_norm) q_norm->visit(dotted(prefix, own_name("q_norm")), visitor);
  if (k_norm) k_norm->visit(dotted(prefix, own_name("k_norm")), visitor);
}

Mlp::Mlp(const Scope& scope, const Config& config)
    : gate_proj(linear_in(scope, "gate_proj", config, config.mlp_bias)),
      up_proj(linear_in(scope, "up_proj", config, config.mlp_bias)),
      down_proj(linear_in(scope, "down_proj", config, config.mlp_bias)) {}

void Mlp::visit(const std::string& prefix, const Visitor& visitor) {
  gate_proj.visit(dotted(prefix, own_name("gate_proj")), visitor);
  up_proj.visit(dotted(prefix, own_name("up_proj")), visitor);
  down_proj.visit(dotted(prefix, own_name("down_proj")), visitor);
}

Layer::Layer(const Scope& scope, const Config& config)
    : attention(scope / parent_name("q_proj"), config),
      mlp(scope / parent_name("up_proj"), config) {
  const auto norm = [&](std::string_view role) {
    return norm_at(scope / name_in_layer(role, config.sandwich_norms), role, config);
  };
  attention_norm = norm("attention_norm");
  mlp_norm = norm("mlp_norm");
  if (!config.sandwich_norms) return;
  attention_output_norm = norm("attention_output_norm");
  mlp_output_norm = norm("mlp_output_norm");
}

void Layer::visit(const std::string& prefix, const Visitor& visitor) {
  const auto name = [&](std::string_view role, bool sandwich_norms) {
    return dotted(prefix, name_in_layer(role, sandwich_norms));
  };
  attention_norm.visit(name("attention_norm", false), visitor);
  attention.visit(dotted(prefix, parent_name("q_proj")), visitor);
  if (attention_output_norm)
    attention_output_norm->visit(name("attention_output_norm", true), visitor);
  mlp_norm.visit(name("mlp_norm", attention_output_norm.has_value()), visitor);
  mlp.visit(dotted(prefix, parent_name("up_proj")), visitor);
  if (mlp_output_norm) mlp_output_norm->visit(name("mlp_output_norm", true), visitor);
}

}  // namespace loadstone::models
