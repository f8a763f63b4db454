// A decoder's forward pass. It is written to be read, not to be fast.

#include "request.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <stdexcept>
#include <string>

namespace decode {
namespace {

namespace ls = loadstone;
namespace models = loadstone::models;

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The tensor's own memory, with a row for each run of its last axis.
Eigen::Map<Matrix> view(const ls::Tensor& tensor) {
  const std::int64_t columns = tensor.shape().back();
  return {tensor.span<float>().data(), tensor.elements() / columns, columns};
}

Matrix project(const models::Linear& linear, Matrix x) {
  const std::optional<models::Lora>& lora = linear.lora;
  if (lora && lora->column_scales) x.array().rowwise() *= view(*lora->column_scales).row(0).array();
  Matrix y = x * view(linear.weight).transpose();
  if (lora) {
    const Matrix low = x * view(lora->a).transpose() * static_cast<float>(lora->scale);
    y += low * view(lora->b).transpose();
    if (lora->row_scales) y.array().rowwise() *= view(*lora->row_scales).row(0).array();
  }
  if (linear.bias) y.rowwise() += view(*linear.bias).row(0);
  return y;
}

Matrix embedded(const models::Embedding& embedding, std::int64_t token) {
  Matrix row = view(embedding.weight).row(token);
  if (const std::optional<models::Lora>& lora = embedding.lora) {
    const Matrix low = view(lora->b).row(token) * static_cast<float>(lora->scale);
    row += low * view(lora->a);
    if (lora->row_scales) row *= view(*lora->row_scales)(0, token);
    if (lora->column_scales) row.array() *= view(*lora->column_scales).array();
  }
  return row;
}

/// Norms each run of the norm's length: a whole row, or each head within it.
Matrix normed(const models::RmsNorm& norm, Matrix x) {
  const ls::Tensor scale = norm.scale();
  const std::int64_t size = scale.elements();
  Eigen::Map<Matrix> runs(x.data(), x.size() / size, size);
  for (auto run : runs.rowwise()) {
    run /= std::sqrt(run.squaredNorm() / static_cast<float>(size) + static_cast<float>(norm.eps));
    run.array() *= view(scale).row(0).array();
  }
  return x;
}

Matrix normed(const std::optional<models::RmsNorm>& norm, const Matrix& x) {
  return norm ? normed(*norm, x) : x;
}

/// Turns each head of each row by the angle of its position.
Matrix rotated(Matrix x, const models::Rope& rope, std::int64_t head_dim, std::int64_t position) {
  const std::vector<float> frequencies = rope.frequencies(head_dim);
  const std::int64_t half = head_dim / 2;
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    for (std::int64_t pair = 0; pair < half; ++pair) {
      const float angle = static_cast<float>(position + row) * frequencies[pair];
      const auto turn = std::polar(static_cast<float>(rope.attention_factor), angle);
      for (std::int64_t at = pair; at < x.cols(); at += head_dim) {
        const std::complex<float> turned = std::complex(x(row, at), x(row, at + half)) * turn;
        x(row, at) = turned.real();
        x(row, at + half) = turned.imag();
      }
    }
  }
  return x;
}

Matrix capped(const Matrix& x, std::optional<double> cap) {
  if (!cap) return x;
  return x.unaryExpr(
      [&](float value) { return static_cast<float>(*cap * std::tanh(value / *cap)); });
}

Matrix attend(const models::Attention& attention, const models::Config& config,
              const models::Rope& rope, const Matrix& x, const Request::Cache& cache,
              std::int64_t position) {
  const std::int64_t size = config.head_dim;
  const std::int64_t heads_per_key = config.num_attention_heads / config.num_key_value_heads;
  const Matrix q =
      rotated(normed(attention.q_norm, project(attention.q_proj, x)), rope, size, position);
  const Matrix k =
      rotated(normed(attention.k_norm, project(attention.k_proj, x)), rope, size, position);
  const Matrix v = project(attention.v_proj, x);

  Eigen::Map<Matrix> keys = view(cache.keys);
  Eigen::Map<Matrix> values = view(cache.values);
  Matrix mixed(q.rows(), q.cols());
  for (std::int64_t row = 0; row < x.rows(); ++row, ++position) {
    // The cache then holds exactly what this token may see, and the order does not matter.
    keys.row(position % keys.rows()) = k.row(row);
    values.row(position % keys.rows()) = v.row(row);
    const std::int64_t seen = std::min(position + 1, keys.rows());
    for (std::int64_t head = 0; head < config.num_attention_heads; ++head) {
      const std::int64_t shared = head / heads_per_key * size;
      Matrix scores =
          q.row(row).segment(head * size, size) * keys.block(0, shared, seen, size).transpose();
      scores /= static_cast<float>(std::sqrt(config.query_pre_attn_scalar.value_or(size)));
      scores = (scores.array() - scores.maxCoeff()).exp();
      mixed.row(row).segment(head * size, size) =
          scores.row(0) * values.block(0, shared, seen, size) / scores.sum();
    }
  }
  return project(attention.o_proj, mixed);
}

float silu(float x) { return x / (1 + std::exp(-x)); }

float gelu_tanh(float x) {
  const float scale = std::sqrt(2 / std::numbers::pi_v<float>);
  return x / 2 * (1 + std::tanh(scale * (x + 0.044715F * x * x * x)));
}

Matrix feed_forward(const models::Mlp& mlp, const std::string& activation, const Matrix& x) {
  if (activation != "silu" && activation != "gelu_pytorch_tanh") {
    throw std::invalid_argument("this example has no activation " + activation);
  }
  const Matrix gate =
      project(mlp.gate_proj, x).unaryExpr(activation == "silu" ? &silu : &gelu_tanh);
  return project(mlp.down_proj, gate.cwiseProduct(project(mlp.up_proj, x)));
}

/// Sends each token to the experts that the router finds likeliest, and adds up what they give.
Matrix feed_forward(const Experts& experts, const std::string& activation, const Matrix& x) {
  Matrix y = Matrix::Zero(x.rows(), x.cols());
  for (std::int64_t row = 0; row < x.rows(); ++row) {
    const Matrix logits = project(experts.router, x.row(row));
    const Eigen::ArrayXf odds = (logits.row(0).array() - logits.maxCoeff()).exp();
    std::vector<std::int64_t> chosen(experts.mlps.size());
    std::iota(chosen.begin(), chosen.end(), 0);
    std::ranges::sort(chosen, std::greater(), [&](std::int64_t expert) { return odds[expert]; });
    chosen.resize(std::min(experts.per_token, std::ssize(chosen)));
    float of_chosen = 0;
    for (const std::int64_t expert : chosen) of_chosen += odds[expert];
    const float total = experts.normalizes_chosen ? of_chosen : odds.sum();
    for (const std::int64_t expert : chosen) {
      y.row(row) +=
          odds[expert] / total * feed_forward(experts.mlps[expert], activation, x.row(row));
    }
  }
  return y;
}

}  // namespace

Request::Request(const Model& model, std::int64_t capacity) : Request(model.decoder, capacity) {
  experts_ = model.experts;
}

Request::Request(const models::Decoder& model, std::int64_t capacity)
    : model_(model), capacity_(capacity) {
  const models::Config& config = model.config;
  for (const models::LayerConfig& layer : config.layers) {
    const ls::Shape shape{std::min(capacity, layer.sliding_window.value_or(capacity)),
                          config.num_key_value_heads * config.head_dim};
    caches_.push_back(
        {ls::Tensor::empty(ls::DType::F32, shape), ls::Tensor::empty(ls::DType::F32, shape)});
  }
}

ls::Tensor Request::forward(std::span<const std::int64_t> tokens) {
  const models::Config& config = model_.config;
  if (position_ + std::ssize(tokens) > capacity_) throw std::length_error("the request is full");
  Matrix x(tokens.size(), config.hidden_size);
  for (std::int64_t row = 0; const std::int64_t token : tokens) {
    if (token < 0 || token >= config.vocab_size) {
      throw std::out_of_range("token " + std::to_string(token) + " is outside the vocabulary of " +
                              std::to_string(config.vocab_size));
    }
    x.row(row++) =
        embedded(model_.embed_tokens, token) * static_cast<float>(config.embedding_scale);
  }
  for (std::size_t i = 0; i < model_.layers.size(); ++i) {
    const models::Layer& layer = model_.layers[i];
    x += normed(layer.attention_output_norm,
                attend(layer.attention, config, config.layers[i].rope,
                       normed(layer.attention_norm, x), caches_[i], position_));
    const Matrix input = normed(layer.mlp_norm, x);
    x += normed(layer.mlp_output_norm, experts_.contains(i)
                                           ? feed_forward(experts_.at(i), config.hidden_act, input)
                                           : feed_forward(layer.mlp, config.hidden_act, input));
  }
  position_ += x.rows();

  ls::Tensor logits = ls::Tensor::empty(ls::DType::F32, {x.rows(), config.vocab_size});
  view(logits) =
      capped(project(model_.lm_head, normed(model_.norm, x)), config.final_logit_softcapping);
  return logits;
}

}  // namespace decode
