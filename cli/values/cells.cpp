#include "values/cells.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "loadstone/values.h"

namespace loadstone::cli {
namespace {

template <class T>
std::string cell_text(T value, DType dtype) {
  if constexpr (requires { value.imag(); }) {
    return fmt::format("{}{:+}j", value.real(), value.imag());
  } else if (dtype == DType::Bool) {
    return value == 0 ? "false" : "true";
  } else {
    return std::isnan(value) ? "nan" : fmt::to_string(value);
  }
}

/// The same positions, going up.
Slice ascending_slice(const Positions& positions) {
  const std::int64_t last = positions[positions.count - 1];
  return {.start = std::min(positions.start, last),
          .stop = std::max(positions.start, last) + 1,
          .step = positions.count == 1 ? 1 : std::abs(positions.step)};
}

}  // namespace

CellReader::CellReader(const Checkpoint& checkpoint, const std::string& name)
    : info_(checkpoint.info(name)), view_(checkpoint.select({name})) {
  // A slice may not split a packed dtype's blocks, but it may split what they decode to.
  if (dtype_info(info_.dtype).block_elements > 1 && info_.quantization.empty()) {
    view_ = view_.cast(DType::F32);
  }
}

std::vector<std::string> CellReader::read(const std::vector<Positions>& axes) const {
  Slices slices(axes.size());
  std::ranges::transform(axes, slices.begin(), ascending_slice);
  std::vector<std::string> cells;
  detail::visit_values(load(slices), [&](auto numbers) {
    for (const auto value : numbers) cells.push_back(cell_text(value, info_.dtype));
  });
  if (std::ranges::any_of(axes, [](const Positions& p) { return p.count > 1 && p.step < 0; })) {
    std::ranges::reverse(cells);
  }
  return cells;
}

Tensor CellReader::load(Slices slices) const {
  const auto load_slices = [&] {
    return view_.slice([](const TensorInfo&) { return true; }, slices).load(info_.name);
  };
  const std::int64_t block = dtype_info(view_.info(info_.name).dtype).block_elements;
  if (block == 1) return load_slices();

  // A packed weight with scales cannot be cast as a view: take whole blocks, and trim them here.
  const Slice wanted = slices.back();
  const std::int64_t start = wanted.start / block * block;
  slices.back() = {.start = start, .stop = (*wanted.stop + block - 1) / block * block};
  Slices trim(slices.size());
  trim.back() = {.start = wanted.start - start, .stop = *wanted.stop - start, .step = wanted.step};
  return load_slices().cast(DType::F32).slice(trim).contiguous();
}

}  // namespace loadstone::cli
