#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "engine/catalog.h"
#include "kernels/encoded.h"

// What a scheme is told of a model in order to quantise it, and what it gives back.

namespace loadstone::schemes {

/// What a tensor is, as far as quantising cares.
enum class WeightClass : std::uint8_t {
  Matrix,  ///< Any that has no class of its own.
  Embedding,
  Head,
  Keys,
  Values,  ///< Alone, or fused with others.
  AttentionOutput,
  Down,
  Router,
  Norm,
  Table,  ///< Positions, token types, convolutions and the like, which ggml reads in F32.
};

struct WeightTraits {
  WeightClass kind = WeightClass::Matrix;
  int layer = -1;  ///< If it is in none, -1.
  bool is_vision = false;
  bool is_stack = false;  ///< It has a matrix for each expert or head, along its first axis.
};

struct ModelTraits {
  int layers = 0;
  std::set<int> layers_with_values{};
  bool stores_head = false;
  std::int64_t experts = 0;
  bool is_70b = false;       ///< Whether llama.cpp takes it for one of its models of that size.
  DType dtype = DType::F32;  ///< Of most of its unquantised values.
};

/// One run of `Checkpoint::quantize`. Tensors that are one step get one step again, and stay tied.
class Encoder {
 public:
  Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  virtual ~Encoder() = default;

  /// Whether the tensor at `index` is stored as this encoder would make it.
  virtual bool is_encoded(const engine::Catalog& stored, std::size_t index,
                          const WeightTraits& traits) const = 0;
  /// Whether it quantises this tensor, which is not quantised now.
  virtual bool takes(const TensorInfo& info, const WeightTraits& traits) const = 0;
  /// Adds the encoded weight and its parts. `was_decoded` says that `info` has F32 only because
  /// the weight was quantised before.
  virtual void encode(const TensorInfo& info, const engine::StepPtr& step,
                      const WeightTraits& traits, bool was_decoded, engine::Entries& out) = 0;

  /// Whether the weights that it makes have scales beside them, which a config must describe.
  virtual bool makes_scales() const { return false; }
  /// Whether its runtime refuses a quantised head that the config ties to the embedding.
  virtual bool omits_tied_head() const { return false; }
  /// Names the result in a model's metadata.
  virtual void describe(Metadata& /*metadata*/) const {}
};

/// Throws unless a kernel encoded all its values.
void require_encoded(kernels::Encoded result);

}  // namespace loadstone::schemes
