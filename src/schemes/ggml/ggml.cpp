// ggml's blocks, which hold their own scales. Each is a dtype, and so is decoded by a cast.

#include "schemes/ggml/ggml.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/messages.h"
#include "core/strings.h"
#include "schemes/ggml/encoded_blocks.h"
#include "schemes/ggml/model_metadata.h"
#include "schemes/ggml/plan.h"
#include "schemes/scheme.h"

namespace loadstone::schemes {
namespace {

using namespace engine;

class BlockEncoder final : public Encoder {
 public:
  /// With no mix, the dtypes are to fit the size in the options.
  BlockEncoder(const Mix* mix, const EncoderRequest& request) : mix_(mix), request_(request) {
    if (request.options.group_size != 0) {
      fail(ErrorCode::InvalidArgument, "{} takes no group size; MLX's types do",
           mix != nullptr ? mix->name : "--size");
    }
    for (const TensorTypeRule& rule : request.options.tensor_type) dtype_of_rule(rule);
  }

  bool takes(const TensorInfo& info, const WeightTraits& traits) const override {
    const DTypeKind kind = dtype_info(info.dtype).kind;
    return (kind == DTypeKind::Float || kind == DTypeKind::Quantized) &&
           !ggml_needs_f32(info, traits.kind) && element_count(info.shape) > info.shape.back();
  }

  void prepare(const Catalog& model, std::span<const TakenWeight> weights,
               std::uint64_t other_bytes) override {
    if (const auto& path = request_.options.imatrix) {
      importance_.emplace(*path, model, request_.threads);
    }
    plan_ = plan_dtypes(
        {request_, mix_, importance_ ? &*importance_ : nullptr, model, weights, other_bytes});
  }

  void encode(const TakenWeight& weight, Entries& out) override {
    PlannedTensor& row = plan_.at(next_row_++);
    if (row.dtype == row.stored) {
      row.result = weight.stored_step;
      out.add(*weight.stored, row.result);
      return;
    }
    StepPtr& blocks = encoded_[{weight.step, row.importance, row.dtype}];
    if (!blocks) blocks = encoded_step(row);
    row.result = blocks;
    out.add(row.name, blocks);
  }

  std::vector<PlannedTensor> plan() const override { return plan_; }

  formats::FileVersions files_read() const override {
    return importance_ ? importance_->file().version : formats::FileVersions();
  }

  void describe(Metadata& metadata) const override {
    describe_plan(metadata, plan_, mix_, importance_ ? &importance_->file() : nullptr);
  }

 private:
  const Mix* mix_;
  const EncoderRequest& request_;
  std::optional<ImportanceMatrix> importance_;
  std::vector<PlannedTensor> plan_;
  std::size_t next_row_ = 0;
  std::map<std::tuple<StepPtr, StepPtr, DType>, StepPtr> encoded_;
};

/// Each name and alias, with its mix.
std::vector<std::pair<std::string_view, const Mix*>> mixes_by_name() {
  std::vector<std::pair<std::string_view, const Mix*>> names;
  for (const Mix& mix : all_mixes()) {
    names.emplace_back(mix.name, &mix);
    if (!mix.alias.empty()) names.emplace_back(mix.alias, &mix);
  }
  return names;
}

std::unique_ptr<Encoder> make_block_encoder(std::size_t type, const EncoderRequest& request) {
  return std::make_unique<BlockEncoder>(mixes_by_name().at(type).second, request);
}

std::unique_ptr<Encoder> make_block_encoder_for_size(const EncoderRequest& request) {
  return std::make_unique<BlockEncoder>(nullptr, request);
}

}  // namespace

bool ggml_needs_f32(const TensorInfo& info, WeightClass kind) {
  return info.shape.size() < 2 || !info.name.ends_with("weight") || kind == WeightClass::Norm ||
         kind == WeightClass::Router || kind == WeightClass::Table;
}

bool is_plain_ggml_type(std::string_view type) {
  return std::ranges::any_of(all_mixes(), [&](const Mix& mix) {
    return dtype_info(mix.main).kind == DTypeKind::Float && to_lower(mix.name) == to_lower(type);
  });
}

void refuse_if_only_read(std::string_view type) {
  for (const DTypeInfo& each : dtypes()) {
    if (each.kind == DTypeKind::Quantized && to_lower(each.name) == to_lower(type) &&
        mix_mainly_of(each.dtype) == nullptr) {
      fail(ErrorCode::InvalidArgument,
           "cannot quantise to {}: that type is read and not written; IQ2_XXS is the smallest that "
           "is written",
           each.name);
    }
  }
}

Scheme ggml_scheme() {
  Scheme scheme{.name = "ggml",
                .make_encoder = make_block_encoder,
                .make_encoder_for_size = make_block_encoder_for_size};
  for (const auto& named : mixes_by_name()) scheme.types.emplace_back(named.first);
  return scheme;
}

}  // namespace loadstone::schemes
