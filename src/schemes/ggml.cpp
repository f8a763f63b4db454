// ggml's blocks, which hold their own scales. Each is a dtype, and so is decoded by a cast.

#include "schemes/ggml.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/ggml/encode.h"
#include "schemes/scheme.h"

namespace loadstone::schemes {
namespace {

using namespace engine;

/// One of llama-quantize's types.
struct GgmlType {
  std::string_view name;
  DType dtype;
  std::uint32_t file_type;  ///< llama.cpp's number for it.
  bool is_mix = false;      ///< The weights that matter most get more bits.
};

constexpr std::array<GgmlType, 8> kGgmlTypes{{{"Q8_0", DType::Q8_0, 7},
                                              {"Q4_0", DType::Q4_0, 2},
                                              {"Q5_0", DType::Q5_0, 8},
                                              {"Q5_1", DType::Q5_1, 9},
                                              {"Q4_K", DType::Q4_K, 14},
                                              {"Q5_K", DType::Q5_K, 16},
                                              {"Q6_K", DType::Q6_K, 18},
                                              {"Q4_K_M", DType::Q4_K, 15, true}}};

class EncodedBlocks final : public DerivedStep {
 public:
  EncodedBlocks(const StepPtr& values, DType dtype)
      : DerivedStep(dtype, values->shape(), values), encode_(kernels::ggml::find_encoder(dtype)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    in_pieces(*this, box, out, kCacheTileFloats, type().block_elements,
              [&](const Box& piece, std::byte* to) {
                require_encoded(
                    encode_(fetch(input(), piece, worker, scratch), nullptr, to, volume(piece)));
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  kernels::ggml::Encoder encode_;
};

/// The dtype that llama-quantize's Q4_K_M gives a weight.
DType dtype_in_mix(const Shape& shape, const WeightTraits& weight, const ModelTraits& model) {
  using enum DType;
  // The first and the last eighth of the layers, and every third one between.
  // For the values, only the layers that have them count.
  const std::set<int>& with_values = model.layers_with_values;
  const bool is_values = weight.kind == WeightClass::Values;
  const std::int64_t layers = is_values ? std::ssize(with_values) : model.layers;
  const std::int64_t layer =
      is_values ? std::distance(with_values.begin(), with_values.lower_bound(weight.layer))
                : std::max(weight.layer, 0);
  const std::int64_t eighth = layers / 8;
  const bool needs_more_bits =
      layer < eighth || layer >= 7 * layers / 8 || (layer - eighth) % 3 == 2;
  const bool has_eight_experts = model.experts == 8;
  if (weight.kind == (model.stores_head ? WeightClass::Head : WeightClass::Embedding)) {
    return has_whole_rows(Q6_K, shape) ? Q6_K : Q8_0;
  }
  switch (weight.kind) {
    case WeightClass::Values:
      if (has_eight_experts) return Q8_0;
      if (needs_more_bits) return Q6_K;
      return model.is_70b ? Q5_K : Q4_K;
    case WeightClass::Down:
      return needs_more_bits ? Q6_K : Q4_K;
    case WeightClass::Keys:
      return has_eight_experts ? Q8_0 : Q4_K;
    case WeightClass::AttentionOutput:
      return has_eight_experts ? Q5_K : Q4_K;
    default:
      return Q4_K;
  }
}

/// Rows that do not divide into blocks of 256 get blocks of 32 with no fewer bits, or else F16.
DType dtype_that_fits(DType dtype, const Shape& shape) {
  using enum DType;
  if (has_whole_rows(dtype, shape)) return dtype;
  if (!has_whole_rows(Q8_0, shape)) return F16;
  if (dtype == Q4_K) return Q5_0;
  return dtype == Q5_K ? Q5_1 : Q8_0;
}

class BlockEncoder final : public Encoder {
 public:
  BlockEncoder(const GgmlType& type, const ModelTraits& model) : type_(type), model_(model) {}

  bool is_encoded(const Catalog& stored, std::size_t index,
                  const WeightTraits& traits) const override {
    const TensorInfo& info = stored.info(index);
    return info.quantization.empty() && takes(info, traits) &&
           info.dtype == dtype_for(info, traits);
  }

  bool takes(const TensorInfo& info, const WeightTraits& traits) const override {
    const DTypeKind kind = dtype_info(info.dtype).kind;
    return (kind == DTypeKind::Float || kind == DTypeKind::Quantized) &&
           !ggml_needs_f32(info, traits.kind) && element_count(info.shape) > info.shape.back();
  }

  void encode(const TensorInfo& info, const StepPtr& step, const WeightTraits& traits,
              bool /*was_decoded*/, Entries& out) override {
    const DType dtype = dtype_for(info, traits);
    StepPtr& blocks = encoded_[{step, dtype}];
    if (!blocks) {
      const StepPtr values = reshape_step(cast_step(step, DType::F32), info.shape);
      blocks = dtype == DType::F16 ? cast_step(values, dtype)
                                   : std::make_shared<EncodedBlocks>(values, dtype);
    }
    out.add(info.name, blocks);
  }

  void describe(Metadata& metadata) const override {
    if (!metadata.contains(kGgufArchitecture)) return;
    metadata[kGgufFileType] = type_.file_type;
    metadata["general.quantization_version"] = std::uint32_t{2};
  }

 private:
  DType dtype_for(const TensorInfo& info, const WeightTraits& traits) const {
    return dtype_that_fits(type_.is_mix ? dtype_in_mix(info.shape, traits, model_) : type_.dtype,
                           info.shape);
  }

  GgmlType type_;
  ModelTraits model_;
  std::map<std::pair<StepPtr, DType>, StepPtr> encoded_;
};

std::unique_ptr<Encoder> make_block_encoder(std::size_t type, const QuantizeOptions& options,
                                            const ModelTraits& model) {
  if (options.group_size != 0) {
    fail(ErrorCode::InvalidArgument, "{} takes no group size; MLX's types do",
         kGgmlTypes.at(type).name);
  }
  return std::make_unique<BlockEncoder>(kGgmlTypes.at(type), model);
}

}  // namespace

bool ggml_needs_f32(const TensorInfo& info, WeightClass kind) {
  return info.shape.size() < 2 || !info.name.ends_with("weight") || kind == WeightClass::Norm ||
         kind == WeightClass::Router || kind == WeightClass::Table;
}

void set_plain_file_type(Metadata& metadata, std::span<const TensorInfo> tensors) {
  const std::optional<DType> dtype = main_dtype(tensors);
  if (dtype == DType::F32) metadata[kGgufFileType] = std::uint32_t{0};
  if (dtype == DType::F16) metadata[kGgufFileType] = std::uint32_t{1};
  if (dtype == DType::BF16) metadata[kGgufFileType] = std::uint32_t{32};
}

Scheme ggml_scheme() {
  Scheme scheme{.name = "ggml", .make_encoder = make_block_encoder};
  for (const GgmlType& type : kGgmlTypes) scheme.types.emplace_back(type.name);
  return scheme;
}

}  // namespace loadstone::schemes
