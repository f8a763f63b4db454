#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/catalog.h"
#include "kernels/encoded.h"
#include "loadstone/quantization.h"

// What a scheme is told of a model in order to quantise it, and what it gives back.

namespace loadstone::schemes {

/// What a tensor is, as far as quantising cares.
enum class WeightClass : std::uint8_t {
  Matrix,  ///< Any that has no class of its own.
  Embedding,
  Head,
  Queries,
  Keys,
  Values,  ///< Alone, or fused with others.
  AttentionOutput,
  Gate,
  Up,  ///< Alone, or fused with the gate.
  Down,
  Router,
  Norm,
  Table,  ///< Positions, token types, convolutions and the like, which ggml reads in F32.
};

struct WeightTraits {
  WeightClass kind = WeightClass::Matrix;
  int layer = -1;  ///< If it is in none, -1.
  bool is_vision = false;
  bool is_tower = false;  ///< Of vision or of sound, by a broader guess than `is_vision`.
  /// False for what `kind` does not always tell: tables, routers, heads and GPT-2's `Conv1D`.
  bool is_linear_of_body = true;
  bool is_stack = false;  ///< It has a matrix for each expert or head, along its first axis.
};

using TraitsByName = std::function<WeightTraits(const std::string& name)>;

struct ModelTraits {
  int layers = 0;
  std::vector<int> layers_with_values{};  ///< Sorted, each once.
  /// For each matrix of a GGUF model, how many of its class precede it, by layer and then by name.
  std::map<std::string, std::int64_t> places_in_class{};
  bool stores_head = false;
  std::int64_t experts = 0;
  std::int64_t queries_per_key = 1;  ///< Heads for each, in the first layer. 0 if that has no keys.
  double logit_divisor = 1;          ///< What the head's outputs are divided by.
  bool is_falcon = false;
  bool is_70b = false;       ///< Whether llama.cpp takes it for one of its models of that size.
  DType dtype = DType::F32;  ///< Of most of its unquantised values.
};

/// What an encoder is made for. It outlives the encoder.
struct EncoderRequest {
  const QuantizeOptions& options;
  ModelTraits model{};
  /// Of a component: what its names begin with for the globs of `options.tensor_type`.
  std::string prefix{};
  std::uint64_t file_overhead = 0;  ///< The part of `options.size` that no tensor may take.
  unsigned threads = 0;             ///< As in `LoadOptions`.
  TraitsByName traits_of{};
};

/// A tensor that an encoder takes.
struct TakenWeight {
  const TensorInfo* info = nullptr;
  engine::StepPtr step{};
  WeightTraits traits{};
  bool was_decoded = false;  ///< `info` has F32 only because the weight was quantised before.
  /// The tensor before any decoding. Both are null if it had scales beside it.
  const TensorInfo* stored = nullptr;
  engine::StepPtr stored_step{};
};

/// The dtype of one matrix, for an encoder that chooses one for each.
struct PlannedTensor {
  std::string name;
  engine::StepPtr values;  ///< F32.
  WeightTraits traits{};
  /// Null, or the mean square of the input that each column is multiplied by: F32 of [matrices,
  /// columns] for a stack, or of [1, columns]. It is finite and not negative.
  engine::StepPtr importance{};
  /// Null, or the means of those inputs, in the same shape. They are finite, and a row of them is
  /// no longer than a box may be.
  engine::StepPtr input_means{};
  /// The dtype in which the matrix is copied and not encoded. `Unknown` if there is none.
  DType stored = DType::Unknown;
  DType wanted = DType::Unknown;
  DType dtype = DType::Unknown;  ///< Not `wanted`, if the rows do not divide into those blocks.
  bool is_fixed = false;         ///< A rule of `tensor_type` chose it.
  engine::StepPtr result{};      ///< The matrix in `dtype`, once it is encoded.
};

/// One run of `Checkpoint::quantize`. Tensors that are one step get one step again, and stay tied.
class Encoder {
 public:
  Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  virtual ~Encoder() = default;

  /// Whether the tensor at `index` is stored as this encoder would make any, so that it need not be
  /// decoded and is not taken.
  virtual bool is_encoded(const engine::Catalog& /*stored*/, std::size_t /*index*/) const {
    return false;
  }
  /// Whether it quantises this tensor, which is not quantised now.
  virtual bool takes(const TensorInfo& info, const WeightTraits& traits) const = 0;
  /// Sees all that it takes of the decoded `model`, before any is encoded. `other_bytes` is the
  /// size of the rest.
  virtual void prepare(const engine::Catalog& /*model*/, std::span<const TakenWeight> /*weights*/,
                       std::uint64_t /*other_bytes*/) {}
  /// Adds the encoded weight and its parts. It is called for each of those weights in turn.
  virtual void encode(const TakenWeight& weight, engine::Entries& out) = 0;

  /// Of the weights that were quantised in another way, and that it does not take.
  virtual DType dtype_of_rest() const { return DType::F32; }
  /// Empty unless it chooses a dtype for each weight.
  virtual std::vector<PlannedTensor> plan() const { return {}; }
  /// Those beside the model's own on which the result depends.
  virtual formats::FileVersions files_read() const { return {}; }
  /// Whether the weights that it makes have scales beside them, which a config must describe.
  virtual bool makes_scales() const { return false; }
  /// Whether its runtime refuses a quantised head that the config ties to the embedding.
  virtual bool omits_tied_head() const { return false; }
  /// The config for the result, if saving does not make that. `plain_modules` are left alone, with
  /// all that is in them, under whatever prefix a runtime has them.
  virtual std::optional<std::string> described_config(
      const SideFile& /*config*/, std::span<const std::string> /*plain_modules*/) const {
    return std::nullopt;
  }
  /// Names the result in a model's metadata.
  virtual void describe(Metadata& /*metadata*/) const {}
};

/// Throws unless a kernel encoded all its values.
void require_encoded(kernels::Encoded result);

}  // namespace loadstone::schemes
