#include "ops/lora/layouts.h"

#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "loadstone/text.h"

namespace loadstone::lora {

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
  part = tensors.step(index);
}

void check_update(const AdapterContents& contents, const std::string& module, const Update& update,
                  std::int64_t rank, bool is_dora) {
  const std::string place = fmt::format("{}: module {}", contents.place, in_quotes(module));
  if (!update.a || !update.b) {
    fail(ErrorCode::TensorNotFound, "{}: its matrix {} is missing", place, update.a ? "B" : "A");
  }
  const Shape& a = update.a->shape();
  const Shape& b = update.b->shape();
  const bool is_stack =
      contents.layout == "mlx-lm" && !is_dora && a.size() == 3 && b.size() == 3 && a[0] == b[0];
  if (!is_stack && (a.size() != 2 || b.size() != 2)) {
    fail(ErrorCode::Unsupported,
         "{}: its A is {} and its B is {}; only matrices are adapted, and no convolutions", place,
         to_string(a), to_string(b));
  }
  if (a[a.size() - 2] != rank || b.back() != rank) {
    fail(ErrorCode::ShapeMismatch,
         "{}: the config gives it rank {}, but in {}'s orientation its A has rank {} and its B {}",
         place, rank, contents.layout, a[a.size() - 2], b.back());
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
