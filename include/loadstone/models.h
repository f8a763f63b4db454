#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loadstone/adapter.h"
#include "loadstone/export.h"
#include "loadstone/model_config.h"
#include "loadstone/open.h"
#include "loadstone/scope.h"
#include "loadstone/tensor.h"

// Weights in the shape of their model, with no arithmetic. A module holds its tensors and nothing
// else: no scope, no file and no other module.

namespace loadstone::models {

/// Gets a tensor's name, and the place that holds it.
using Visitor = std::function<void(const std::string& name, Tensor& tensor)>;

/// An attached adapter's part in one matrix, which then stands for `weight + scale * b * a`.
struct Lora {
  Tensor a;  ///< [rank, columns], whatever the adapter's own layout.
  Tensor b;  ///< [rows, rank]
  double scale = 1;
  /// DoRA sets one of these, in F32. Each row or column of the sum is multiplied by its value.
  std::optional<Tensor> row_scales{};
  std::optional<Tensor> column_scales{};
};

/// What `Linear` and `Embedding` share. A quantised weight is held as it is stored, unless the
/// scope has a dtype.
struct LOADSTONE_API Matrix {
  Matrix() = default;
  Matrix(const Scope& scope, std::int64_t row_count, std::int64_t column_count);

  /// Visits the tensors that it still holds, each named `prefix`, a dot and its own name.
  void visit(const std::string& prefix, const Visitor& visitor);

  /// Of the matrix that `weight` stands for, whatever form it is held in.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Tensor weight;
  /// Set if `weight` needs `scales`. Its names are relative to this module.
  std::optional<Scaling> scaling;
  std::optional<Tensor> scales;
  std::optional<Tensor> biases;
  TensorMap other_scales;  ///< Those of `Scaling::others`.
  std::optional<Lora> lora;
  std::string weight_name = "weight";  ///< Or what its scheme calls it, such as GPTQ's `qweight`.
};

/// `x` times the transpose of the matrix, plus `bias`. It has a row for each output.
struct LOADSTONE_API Linear : Matrix {
  Linear() = default;
  /// Its sizes come in the order of `torch.nn.Linear`'s. With no `has_bias`, it takes a bias if
  /// there is one.
  Linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs,
         std::optional<bool> has_bias = std::nullopt);

  void visit(const std::string& prefix, const Visitor& visitor);

  std::optional<Tensor> bias;
};

/// It has a row for each token.
struct Embedding : Matrix {
  using Matrix::Matrix;
};

struct LOADSTONE_API RmsNorm {
  RmsNorm() = default;
  RmsNorm(const Scope& scope, std::int64_t size, double epsilon = 1e-6, bool adds_one = false);

  void visit(const std::string& prefix, const Visitor& visitor);
  /// A new F32 tensor of what the normed values are multiplied by: `weight`, or `1 + weight`.
  Tensor scale() const;

  Tensor weight;  ///< As the checkpoint has it.
  double eps = 1e-6;
  bool add_one = false;
};

struct LOADSTONE_API Attention {
  Attention() = default;
  Attention(const Scope& scope, const Config& config);

  void visit(const std::string& prefix, const Visitor& visitor);

  Linear q_proj, k_proj, v_proj, o_proj;
  std::optional<RmsNorm> q_norm, k_norm;
};

/// `down_proj(activation(gate_proj(x)) * up_proj(x))`
struct LOADSTONE_API Mlp {
  Mlp() = default;
  Mlp(const Scope& scope, const Config& config);

  void visit(const std::string& prefix, const Visitor& visitor);

  Linear gate_proj, up_proj, down_proj;
};

/// The norms are named for their place, since `post_attention_layernorm` is the MLP's input norm
/// in Llama and the attention's output norm in Gemma.
struct LOADSTONE_API Layer {
  Layer() = default;
  Layer(const Scope& scope, const Config& config);

  void visit(const std::string& prefix, const Visitor& visitor);

  RmsNorm attention_norm;
  Attention attention;
  std::optional<RmsNorm> attention_output_norm;
  RmsNorm mlp_norm;
  Mlp mlp;
  std::optional<RmsNorm> mlp_output_norm;
};

/// A decoder-only transformer. Copies share the tensors. The destructor does what `close` does.
struct LOADSTONE_API Decoder {
  Decoder() = default;
  /// Binds the text model, under whichever of its usual prefixes the root has it. Meant for
  /// `Scope::bind`. If a tied model stores both names it binds both; `load_decoder` compares them.
  Decoder(const Scope& root, Config model_config);

  /// Visits the tensors that it still holds, under the names of a text-only model, such as
  /// `model.layers.0.mlp.up_proj.weight`. A tied head is not visited, and follows the embedding.
  void visit(const Visitor& visitor);
  /// What to save: everything but the weight of a tied head.
  TensorMap tensors() const;
  /// Of `tensors()`.
  std::uint64_t bytes() const;
  /// Gives each matrix that the adapter changes its `lora`, in place of any attached before. The
  /// adapter's whole tensors take the place of the model's, which are kept for `detach`. They go
  /// to the model's device. If it throws, nothing has changed.
  void attach(const Adapter& adapter, const LoadOptions& options = {});
  /// Undoes `attach`, and lets the adapter's tensors go.
  void detach();
  /// Lets every tensor go. It is safe in any state, and tensors that are held elsewhere stay valid.
  void close();

  Config config;
  Embedding embed_tokens;
  std::vector<Layer> layers;
  RmsNorm norm;
  Linear lm_head;  ///< If tied, its weight is the memory of `embed_tokens`.

 private:
  struct Displaced;
  std::shared_ptr<const Displaced> displaced_;  // For `detach`.
};

/// Checks all the tensors against the config, and then loads them in one parallel pass. With no
/// `config`, it is `read_config`'s. `options.on_warning` hears of opening, and of what is left out.
LOADSTONE_API Decoder load_decoder(const Input& input, const LoadOptions& options = {},
                                   const std::optional<Config>& config = std::nullopt);

/// Makes the same checks, loads no weights, and gives the bytes that the decoder will hold at most.
LOADSTONE_API std::uint64_t plan_decoder(const Input& input, const LoadOptions& options = {},
                                         const std::optional<Config>& config = std::nullopt);

}  // namespace loadstone::models
