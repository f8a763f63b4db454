#include "ops/lora/layouts.h"

#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "kernels/cast.h"
#include "loadstone/text.h"

namespace loadstone::lora {
namespace {

/// Passes values on, and throws for NaN or Inf, which would otherwise be blamed on the model.
class FiniteValues final : public engine::DerivedStep {
 public:
  FiniteValues(const StepPtr& input, std::string place)
      : DerivedStep(input->dtype(), input->shape(), input), place_(std::move(place)) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    input().produce(box, out, worker);
    engine::Scratch scratch(worker);
    const std::size_t count = volume(box);
    std::byte* floats = scratch.take(count * sizeof(float));
    kernels::find_cast(dtype(), DType::F32)(out, floats, count);
    int faults = 0;  // A count, since a loop that leaves early is not vectorised.
    for (const float value : std::span(reinterpret_cast<const float*>(floats), count))
      faults += std::isfinite(value) ? 0 : 1;
    if (faults == 0) return;
    fail(ErrorCode::Malformed,
         "{}: it holds NaN or Inf, as when training has diverged; take an earlier checkpoint",
         place_);
  }

  std::optional<engine::Extent> extent(const Box& box) const override {
    return engine::changed(input().extent(box));
  }

 private:
  std::string place_;
};

/// Whether factors of three axes are stacks of experts. Otherwise they are a convolution's.
bool has_stacks(const AdapterContents& contents) {
  return contents.layout == "mlx-lm" || !contents.gguf_architecture.empty();
}

std::string place_of_module(const AdapterContents& contents, const std::string& module) {
  return fmt::format("{}: module {}", contents.place, in_quotes(module));
}

}  // namespace

void refuse_all_but(const formats::Settings& options,
                    std::initializer_list<std::string_view> known) {
  for (const std::string& key : options.keys_as_written()) {
    if (options[key].is_off() || std::ranges::count(known, key) != 0) continue;
    options[key].refuse(
        "an option that this version does not apply; merge the adapter with the tool that made it",
        ErrorCode::Unsupported);
  }
}

void take_part(StepPtr& part, const Catalog& tensors, std::size_t index) {
  const TensorInfo& info = tensors.info(index);
  if (part) {
    fail(ErrorCode::DuplicateName,
         "{}: another tensor is the same part of that module; save one adapter at a time",
         tensors.describe(index));
  }
  if (const DTypeInfo& type = dtype_info(info.dtype);
      type.kind != DTypeKind::Float || type.block_elements > 1) {
    fail(ErrorCode::Unsupported, "{}: it is {}, and an adapter's weights must be floating-point",
         tensors.describe(index), type.name);
  }
  if (info.bytes == 0) {
    fail(ErrorCode::Malformed,
         "{}: it has no values, as when sharded weights are saved without being gathered",
         tensors.describe(index));
  }
  part = std::make_shared<FiniteValues>(tensors.step(index), tensors.describe(index));
}

void require_factors(const AdapterContents& contents, const std::string& module, Update& update) {
  if (!update.a || !update.b) {
    fail(ErrorCode::TensorNotFound, "{}: its matrix {} is missing",
         place_of_module(contents, module), update.a ? "B" : "A");
  }
  const Shape b = update.b->shape();
  if (has_stacks(contents) || b.size() <= 2 || element_count(b) != b[0] * b[1]) return;
  update.b = engine::reshape_step(update.b, {b[0], b[1]});
  if (update.magnitudes) {
    update.magnitudes =
        engine::reshape_step(update.magnitudes, {element_count(update.magnitudes->shape())});
  }
}

void check_update(const AdapterContents& contents, const std::string& module, Update& update,
                  std::int64_t rank, bool is_dora) {
  require_factors(contents, module, update);
  const std::string place = place_of_module(contents, module);
  const Shape& a = update.a->shape();
  const Shape& b = update.b->shape();
  const bool is_stack =
      has_stacks(contents) && !is_dora && a.size() == 3 && b.size() == 3 && a[0] == b[0];
  if (!is_stack && (a.size() < 2 || b.size() != 2)) {
    fail(ErrorCode::Unsupported,
         "{}: its A is {} and its B is {}, which are the factors of no matrix or convolution",
         place, to_string(a), to_string(b));
  }
  if (const std::int64_t rank_of_a = a[is_stack ? 1 : 0]; rank_of_a != rank || b.back() != rank) {
    fail(
        ErrorCode::ShapeMismatch,
        "{}: the config gives it rank {}, but in {}'s orientation its A has rank {} and its B {}{}",
        place, rank, contents.layout, rank_of_a, b.back(),
        a.size() > 2 && !is_stack ? "; a convolution with groups cannot be merged" : "");
  }
  if (is_dora != (update.magnitudes != nullptr)) {
    fail(ErrorCode::Malformed, "{}: {}", place,
         is_dora ? "the config asks for DoRA, but its magnitudes are missing"
                 : "it has DoRA's magnitudes, but the config does not ask for DoRA");
  }
  if (!std::isfinite(static_cast<float>(update.scale))) {
    fail(ErrorCode::Malformed, "{}: its scale {} does not fit F32", place, update.scale);
  }
}

}  // namespace loadstone::lora
