#include "kernels/distance/distance.h"
#include "kernels/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/distance/distance_vector.cpp"
#include <hwy/foreach_target.h>  // Includes this file once for each target; it must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::distance::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's emulated targets have all of these operations, so there is no scalar twin.
Sums measure_in_lanes(const float* as, const float* bs, std::size_t count, double atol,
                      double rtol) {
  const hn::CappedTag<double, kGroup> tag;
  const hn::Rebind<float, decltype(tag)> narrow;
  const auto zero = hn::Zero(tag);
  auto squares_of_a = zero, squares_of_b = zero, squares_of_difference = zero, products = zero;
  auto max_absolute = zero, max_relative = zero, different = zero;
  for (std::size_t i = 0; i < count; i += hn::Lanes(tag)) {
    const auto a = hn::PromoteTo(tag, hn::LoadU(narrow, as + i));
    const auto b = hn::PromoteTo(tag, hn::LoadU(narrow, bs + i));
    const auto apart = hn::Abs(hn::Sub(a, b));
    squares_of_a = hn::MulAdd(a, a, squares_of_a);
    squares_of_b = hn::MulAdd(b, b, squares_of_b);
    squares_of_difference = hn::MulAdd(apart, apart, squares_of_difference);
    products = hn::MulAdd(a, b, products);
    max_absolute = hn::Max(max_absolute, apart);
    max_relative =
        hn::Max(max_relative, hn::IfThenElseZero(hn::Gt(apart, zero), hn::Div(apart, hn::Abs(b))));
    const auto allowed = hn::Add(hn::Set(tag, atol), hn::Mul(hn::Set(tag, rtol), hn::Abs(b)));
    different = hn::Add(different, hn::IfThenElseZero(hn::Gt(apart, allowed), hn::Set(tag, 1.0)));
  }
  return {hn::GetLane(hn::SumOfLanes(tag, squares_of_a)),
          hn::GetLane(hn::SumOfLanes(tag, squares_of_b)),
          hn::GetLane(hn::SumOfLanes(tag, squares_of_difference)),
          hn::GetLane(hn::SumOfLanes(tag, products)),
          hn::GetLane(hn::MaxOfLanes(tag, max_absolute)),
          hn::GetLane(hn::MaxOfLanes(tag, max_relative)),
          static_cast<std::uint64_t>(hn::GetLane(hn::SumOfLanes(tag, different)))};
}

}  // namespace
}  // namespace loadstone::kernels::distance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace loadstone::kernels::distance {

HWY_EXPORT(measure_in_lanes);

Sums measure(const float* a, const float* b, std::size_t count, double atol, double rtol) {
  return HWY_DYNAMIC_DISPATCH(measure_in_lanes)(a, b, count, atol, rtol);
}

}  // namespace loadstone::kernels::distance
#endif  // HWY_ONCE
