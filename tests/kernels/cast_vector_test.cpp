// Every vector kernel against the scalar reference, on every target that the CPU has.

#include "kernels/vector_targets.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cstring>
#include <random>
#include <set>
#include <string>

#include "cast_support.h"
#include "support/dtypes.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace loadstone::kernels {
namespace cast_vector_test {

using enum DType;
using Codes = std::vector<std::uint64_t>;
using Bytes = std::vector<std::byte>;

struct Pair {
  DType from;
  DType to;

  std::size_t in_bytes() const { return dtype_info(from).block_bytes; }
  std::size_t out_bytes() const { return dtype_info(to).block_bytes; }
  std::string name() const { return std::string(to_string(from)) + "_to_" += to_string(to); }
};

constexpr Pair kPairs[] = {
    {I8, F32},       {F64, F32},     {F32, F64},      {F32, F16},      {F32, BF16},
    {F16, F32},      {F16, BF16},    {BF16, F32},     {BF16, F16},     {F32, F8_E4M3},
    {F32, F8_E5M2},  {F16, F8_E4M3}, {F16, F8_E5M2},  {BF16, F8_E4M3}, {BF16, F8_E5M2},
    {F8_E4M3, F32},  {F8_E4M3, F16}, {F8_E4M3, BF16}, {F8_E5M2, F32},  {F8_E5M2, F16},
    {F8_E5M2, BF16},
};

/// The kernel that `find_cast` gives on each vector target, by the target's name.
std::vector<std::pair<std::string, CastKernel>> vector_kernels(Pair pair) {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::vector<std::pair<std::string, CastKernel>> kernels;
  for (const std::int64_t target : targets) {
    if (target == HWY_SCALAR || target == HWY_EMU128) continue;
    hwy::SetSupportedTargetsForTest(target);
    kernels.emplace_back(hwy::TargetName(target), find_cast(pair.from, pair.to));
  }
  hwy::SetSupportedTargetsForTest(0);
  return kernels;
}

/// Every code of 8 or 16 bits. For wider ones: each exponent with mantissas at and beside every
/// place where a narrower format may tie, and random bits.
Codes inputs(DType dtype) {
  Codes codes;
  const std::uint32_t bits = 8 * dtype_info(dtype).block_bytes;
  if (bits <= 16) {
    for (std::uint64_t code = 0; code >> bits == 0; ++code) codes.push_back(code);
    return codes;
  }
  const int mantissa_bits = dtype == F32 ? 23 : 52;
  const std::uint64_t one = std::uint64_t{1} << mantissa_bits;
  std::mt19937_64 random(3);
  for (std::uint64_t exponent = 0; exponent >> (bits - 1 - mantissa_bits) == 0; ++exponent) {
    for (int place = dtype == F32 ? 0 : 28; place < (dtype == F32 ? 23 : 30); ++place) {
      const std::uint64_t tie = std::uint64_t{1} << place;
      for (const std::uint64_t mantissa :
           {std::uint64_t{0}, tie, 3 * tie, one - tie, one - 3 * tie}) {
        for (const int step : {-1, 0, 1}) {
          const std::uint64_t sign = random() % 2 << (bits - 1);
          codes.push_back(sign | exponent * one | (mantissa + step) % one);
        }
      }
    }
  }
  for (int i = 0; i < 30'000; ++i) {
    const std::uint64_t narrow = random() >> 32;
    codes.push_back(dtype == F32 ? narrow : cast_one(F32, F64, narrow).code ^ random() >> 35);
  }
  return codes;
}

/// Rounding toward zero, with subnormals flushed, as a host program may ask for.
class OddEnvironment {
 public:
  OddEnvironment() {
    std::fegetenv(&saved_);
    std::fesetround(FE_TOWARDZERO);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040);  // FTZ and DAZ
#elif defined(__aarch64__)
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | 1U << 24U));  // FZ
#endif
  }
  ~OddEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

class VectorCast : public testing::TestWithParam<Pair> {
 protected:
  void SetUp() override {
    if (kernels_.empty()) GTEST_SKIP() << "this CPU has no vector target";
  }

  /// Gives each input a vector of zeros to itself. Beside a NaN, it would go to the reference.
  void check_each_input(const auto& call) const {
    constexpr std::size_t kWidest = 16;
    const std::size_t in_bytes = pair_.in_bytes();
    const std::size_t out_bytes = pair_.out_bytes();
    std::size_t lane = 0;
    for (const std::uint64_t code : inputs(pair_.from)) {
      lane = (lane + 1 + code % 3) % kWidest;
      const Outcome outcome = cast_one(pair_.from, pair_.to, code);
      std::array<std::byte, 8 * kWidest> in{};
      std::array<std::byte, 8 * kWidest> expected{};
      std::memcpy(&in[lane * in_bytes], &code, in_bytes);
      std::memcpy(&expected[lane * out_bytes], &outcome.code, out_bytes);
      for (const auto& [target, kernel] : kernels_) {
        std::array<std::byte, 8 * kWidest> out{};
        const bool overflowed = call(kernel, in.data(), out.data(), kWidest);
        ASSERT_TRUE(out == expected && overflowed == outcome.overflowed)
            << target << ": 0x" << std::hex << code << " should give " << outcome;
      }
    }
  }

  /// The input ends with its allocation, so that a sanitizer sees a read past it.
  void check_array(const Codes& codes, std::size_t in_offset, std::size_t out_offset) const {
    Bytes in(in_offset + codes.size() * pair_.in_bytes());
    for (std::size_t i = 0; i < codes.size(); ++i) {
      std::memcpy(&in[in_offset + i * pair_.in_bytes()], &codes[i], pair_.in_bytes());
    }
    const auto run = [&](CastKernel kernel) {
      Bytes out(out_offset + codes.size() * pair_.out_bytes() + 64, std::byte{0xA5});
      const bool overflowed = kernel(in.data() + in_offset, &out[out_offset], codes.size());
      return std::pair(out, overflowed);
    };
    const auto expected = run(find_reference_cast(pair_.from, pair_.to));
    for (const auto& [target, kernel] : kernels_) {
      ASSERT_TRUE(run(kernel) == expected) << target << ": " << codes.size() << " values, offsets "
                                           << in_offset << " and " << out_offset;
    }
  }

  /// Values that every format holds.
  Codes ordinary(std::size_t count) {
    std::uniform_real_distribution<float> values(-4, 4);
    Codes codes(count);
    for (std::uint64_t& code : codes) code = cast_one(values(random_), pair_.from).code;
    return codes;
  }

  Pair pair_ = GetParam();
  std::vector<std::pair<std::string, CastKernel>> kernels_ = vector_kernels(pair_);
  std::mt19937_64 random_{4};
};

TEST_P(VectorCast, EachTargetHasAKernelOfItsOwn) {
  std::set<CastKernel> distinct{find_reference_cast(pair_.from, pair_.to)};
  for (const auto& [target, kernel] : kernels_) {
    EXPECT_TRUE(distinct.insert(kernel).second) << target;
  }
}

TEST_P(VectorCast, EqualsTheReferenceOnEachInput) {
  check_each_input([](CastKernel kernel, auto... arguments) { return kernel(arguments...); });
}

TEST_P(VectorCast, IgnoresTheFloatingPointEnvironment) {
  check_each_input([](CastKernel kernel, auto... arguments) {
    const OddEnvironment environment;
    return kernel(arguments...);
  });
}

TEST_P(VectorCast, EqualsTheReferenceOnAllInputsTogether) { check_array(inputs(pair_.from), 0, 0); }

TEST_P(VectorCast, TakesAnyLengthAndAlignment) {
  for (std::size_t count = 0; count < 300 && !HasFailure(); ++count) {
    check_array(ordinary(count), count % 64, random_() % 64);
  }
  for (std::size_t offset = 0; offset < 64 && !HasFailure(); ++offset) {
    check_array(ordinary(150), random_() % 64, offset);
  }
}

TEST_P(VectorCast, FindsOneOverflowAnywhere) {
  // Where nothing can overflow, a NaN takes the same way through the kernel.
  std::uint64_t special = UINT64_MAX;
  for (const std::uint64_t code : inputs(pair_.from)) {
    if (cast_one(pair_.from, pair_.to, code).overflowed) special = code;
  }
  const Codes background = ordinary(291);
  for (std::size_t place = 0; place < background.size() && !HasFailure(); ++place) {
    Codes codes = background;
    codes[place] = special;
    check_array(codes, 0, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Pairs, VectorCast, testing::ValuesIn(kPairs),
                         [](const auto& test) { return test.param.name(); });

TEST(VectorCasts, AreAllListedHere) {
  for (const DTypeInfo& from : test::plain_dtypes()) {
    for (const DTypeInfo& to : test::plain_dtypes()) {
      if (find_cast(from.dtype, to.dtype) == find_reference_cast(from.dtype, to.dtype)) continue;
      const auto is_this = [&](Pair pair) {
        return pair.from == from.dtype && pair.to == to.dtype;
      };
      EXPECT_TRUE(std::ranges::any_of(kPairs, is_this)) << from.name << " to " << to.name;
    }
  }
}

}  // namespace cast_vector_test
}  // namespace loadstone::kernels
