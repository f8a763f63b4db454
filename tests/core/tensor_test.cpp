#include <array>
#include <limits>
#include <ranges>

#include "loadstone/loadstone.h"
#include "support/model.h"

namespace loadstone::test {
namespace tensor_test {

using enum DType;
using Ints = std::vector<int>;
using Floats = std::vector<float>;
constexpr ErrorCode kInvalid = ErrorCode::InvalidArgument;
constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();

static_assert(std::ranges::random_access_range<Values<float>>);
static_assert(std::ranges::sized_range<Values<float>> && std::ranges::view<Values<float>>);

template <class T>
concept HasSpan = requires(T&& tensor) { std::forward<T>(tensor).template span<float>(); };
static_assert(HasSpan<Tensor&> && !HasSpan<Tensor>, "a temporary's span would dangle");

Buffer buffer_of(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return {owner->data(), owner->size(), owner};
}

/// I32 values 0, 1, 2...
Tensor counting(const Shape& shape) {
  Ints values(product(shape));
  std::iota(values.begin(), values.end(), 0);
  return Tensor::wrap(buffer_of(raw(values)), I32, shape);
}

/// F4 values with the codes 0, 1, 2...: 0, 0.5, 1, 1.5, 2, 3, 4, 6, and then their negatives.
Tensor counting_f4(const Shape& shape) {
  return Tensor::wrap(buffer_of("\x10\x32\x54\x76\x98\xBA\xDC\xFE"), F4, shape);
}

void expect_view(const Tensor& tensor, const Shape& shape, const Ints& values) {
  EXPECT_EQ(tensor.shape(), shape);
  EXPECT_EQ(values_in<int>(tensor), values);
  EXPECT_EQ(bytes_in(tensor.contiguous()), raw(values));
}

TEST(Tensors, EmptyIsRowMajorAlignedAndWritable) {
  for (const Shape& shape : {Shape{}, {0}, {3, 0}, {3}, {5, 7}, {200'001}, {3, 1'000'001}}) {
    const Tensor tensor = Tensor::empty(U8, shape);
    EXPECT_NE(tensor.data(), nullptr);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data()) % 64, 0);
    EXPECT_EQ(tensor.buffer().size(), product(shape));
    std::ranges::fill(tensor.span<std::uint8_t>(), 1);
  }
  EXPECT_EQ(Tensor::empty(F32, {2, 3, 4}).strides(), (Strides{12, 4, 1}));
  expect_view(Tensor(), {0}, {});
  EXPECT_THAT([] { Tensor::empty(F32, {1}, {DeviceKind::Cuda, 99}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cuda:99")));
}

TEST(Tensors, WrapSharesTheCallersValues) {
  std::array<float, 6> values{};
  const Tensor tensor = Tensor::wrap(values, {2, 3});
  tensor.span<float>()[4] = 7;
  EXPECT_EQ(values[4], 7);
  expect_error(ErrorCode::ShapeMismatch, {"[5]", "6 were"}, [&] { Tensor::wrap(values, {5}); });
}

TEST(Tensors, WrapTakesNegativeAndZeroStrides) {
  const Buffer six = counting({6}).buffer();
  expect_view(Tensor::wrap(six, I32, {2, 3}, {-3, -1}, 20), {2, 3}, {5, 4, 3, 2, 1, 0});
  expect_view(Tensor::wrap(six, I32, {2, 3}, {0, 2}, 4), {2, 3}, {1, 3, 5, 1, 3, 5});
  expect_view(Tensor::wrap(six, I32, {2, 3}, {3, -1}, 8).slice({{}, {0, 3, 2}}).transpose(), {2, 2},
              {2, 5, 0, 3});
  expect_view(Tensor::wrap(six, I32, {}, {}, 20), {}, {5});
  expect_view(Tensor::wrap(six, I32, {0, 9}, {99, 99}, 24), {0, 9}, {});
  expect_view(Tensor::wrap(six, I32, {1, 2}, {-kHuge - 1, 2}), {1, 2}, {0, 2});
}

TEST(Tensors, WrapRefusesWhatReachesOutside) {
  const Buffer six = counting({6}).buffer();
  const auto refused = [&](const Shape& shape, const Strides& strides, std::size_t offset) {
    expect_error(kInvalid, {to_string(shape), "outside a buffer of 24 bytes"},
                 [&] { Tensor::wrap(six, I32, shape, strides, offset); });
  };
  refused({7}, {}, 0);
  refused({6}, {}, 1);
  refused({0}, {}, 25);
  refused({2, 3}, {4, 1}, 0);
  refused({6}, {-1}, 19);
  refused({3}, {kHuge}, 0);
  refused({2, 2}, {kHuge, -kHuge}, 0);
  refused({2}, {1LL << 62}, 0);
  refused({1}, {}, std::numeric_limits<std::size_t>::max());
  expect_error(kInvalid, {"do not match"}, [&] { Tensor::wrap(six, I32, {2, 3}, {1}); });
}

TEST(Tensors, SliceAsPythonDoes) {
  const Tensor row = counting({6});
  expect_view(row.slice({{1, 5, 3}}), {2}, {1, 4});
  expect_view(row.slice({{-2}}), {2}, {4, 5});
  expect_view(row.slice({{-kHuge - 1, -4}}), {2}, {0, 1});
  expect_view(row.slice({{2, kHuge, kHuge}}), {1}, {2});
  expect_view(row.slice({{4, 2}}), {0}, {});
  expect_view(row.slice({Slice::at(-1)}), {}, {5});
  const Tensor cube = counting({2, 3, 4});
  expect_view(cube.slice({{}, Slice::at(1), {1, {}, 2}}), {2, 2}, {5, 7, 17, 19});
  EXPECT_EQ(cube.slice({Slice::at(1)}).data(), cube.data() + 48);
  expect_error(kInvalid, {"index 6"}, [&] { row.slice({Slice::at(6)}); });
  expect_error(kInvalid, {"index -7"}, [&] { row.slice({Slice::at(-7)}); });
  expect_error(kInvalid, {"positive"}, [&] { row.slice({{0, 6, 0}}); });
  expect_error(kInvalid, {"too many"}, [&] { row.slice({{}, {}}); });
}

TEST(Tensors, TransposeAndReshapeShareTheBytes) {
  const Tensor matrix = counting({2, 3});
  expect_view(matrix.transpose(), {3, 2}, {0, 3, 1, 4, 2, 5});
  expect_view(counting({2, 2, 2}).transpose(0, -1), {2, 2, 2}, {0, 4, 2, 6, 1, 5, 3, 7});
  expect_view(matrix.slice({{1}}).reshape({-1, 1}), {3, 1}, {3, 4, 5});
  EXPECT_EQ(matrix.transpose().data(), matrix.data());
  EXPECT_EQ(matrix.reshape({6}).data(), matrix.data());
  EXPECT_EQ(matrix.contiguous().data(), matrix.data());
  EXPECT_FALSE(matrix.transpose().is_contiguous());
  EXPECT_TRUE(counting({1, 3}).transpose().is_contiguous());
  expect_error(kInvalid, {"axis 2", "rank 2"}, [&] { matrix.transpose(0, 2); });
  expect_error(kInvalid, {"contiguous()"}, [&] { matrix.transpose().reshape({6}); });
  expect_error(kInvalid, {"negative"}, [&] { matrix.reshape({-1, -1}); });
  expect_error(ErrorCode::ShapeMismatch, {"[2, 3] to [4, -1]"}, [&] { matrix.reshape({4, -1}); });
  expect_error(ErrorCode::ShapeMismatch, {}, [&] { matrix.reshape({0, -1}); });
}

TEST(Tensors, PackedViewsKeepTheirBlocksWhole) {
  const Tensor rows = counting_f4({3, 4});
  const Tensor middle = rows.slice({{0, 3, 2}, {2, 4}});
  EXPECT_EQ(values_in<float>(middle), (Floats{1, 1.5, -1, -1.5}));
  EXPECT_EQ(bytes_in(middle.contiguous()), "\x32\xBA");
  EXPECT_EQ(bytes_in(counting_f4({2, 2, 2}).transpose(0, 1).contiguous()), "\x10\x54\x32\x76");
  const Tensor upside_down = Tensor::wrap(rows.buffer(), F4, {2, 2}, {-2, 1}, 1);
  EXPECT_EQ(values_in<float>(upside_down), (Floats{1, 1.5, 0, 0.5}));
  for (const Slice& columns : {Slice{1, 3}, Slice{0, 3}, Slice{0, 4, 2}, Slice::at(0)}) {
    expect_error(ErrorCode::Unsupported, {"F4", "cast"}, [&] { rows.slice({{0, 2}, columns}); });
  }
  expect_error(ErrorCode::Unsupported, {"F4", "cast"}, [&] { rows.transpose(); });
}

TEST(Tensors, PackedRowsMayEndInsideAByte) {
  const Tensor odd = counting_f4({4, 3});
  EXPECT_EQ(values_in<float>(odd.slice({{2}})), (Floats{4, 6, 0, -0.5, -1, -1.5}));
  EXPECT_EQ(values_in<float>(odd.cast(F16).slice({{}, Slice::at(1)})), (Floats{0.5, 2, 6, -1}));
  EXPECT_EQ(bytes_in(odd.cast(F4)), bytes_in(odd));
  expect_error(ErrorCode::Unsupported, {"F4"}, [&] { odd.slice({{1, 3}}); });

  // A sign, two bits of exponent, three of mantissa.
  const Tensor six = Tensor::wrap(buffer_of(pack(F6_E2M3, {001, 010, 037, 054})), F6_E2M3, {2, 2});
  EXPECT_EQ(values_in<float>(six), (Floats{0.125, 1, 7.5, -1.5}));
  EXPECT_EQ(bytes_in(six.cast(F32)), raw<float>({0.125, 1, 7.5, -1.5}));
  EXPECT_EQ(six.values<std::uint8_t>()[2], 7) << "its negative neighbour does not matter";
}

TEST(Values, AreARandomAccessRange) {
  const Values<double> values = counting({2, 3}).transpose().values<double>();
  const std::vector<double> expected{0, 3, 1, 4, 2, 5};
  ASSERT_EQ(values.size(), 6);
  for (int from = 0; from <= 6; ++from) {
    for (int to = 0; to < 6; ++to) {
      auto at = values.begin() + from;
      EXPECT_EQ(at[to - from], expected[to]);
      EXPECT_EQ(at < values.begin() + to, from < to);
      at -= from - to;
      EXPECT_EQ(*at++, expected[to]);
      EXPECT_EQ(at-- - values.begin(), to + 1);
      EXPECT_EQ(*at, expected[to]);
    }
  }
  EXPECT_TRUE(std::ranges::equal(values | std::views::reverse, expected | std::views::reverse));
  EXPECT_EQ(std::ranges::max(values), 5);
  EXPECT_TRUE(counting({0, 3}).values<int>().empty());
}

TEST(Values, KeepATemporaryTensorAlive) {
  Tensor tensor = counting({4});
  const std::weak_ptr<const void> owner = tensor.buffer().owner();
  int sum = 0;
  for (const int value : std::exchange(tensor, {}).slice({{1}}).values<int>()) {
    ASSERT_FALSE(owner.expired());
    sum += value;
  }
  EXPECT_EQ(sum, 6);
  EXPECT_TRUE(owner.expired());
}

TEST(Values, ConvertButNeverWrap) {
  const Floats floats{-2.9F, 300, std::numeric_limits<float>::quiet_NaN()};
  const Tensor tensor = Tensor::wrap(floats, {3});
  EXPECT_EQ(tensor.values<std::int8_t>()[0], -2);
  EXPECT_EQ(tensor.values<std::complex<double>>()[1], std::complex<double>(300, 0));
  expect_error(ErrorCode::ValueOutOfRange, {"300", "I8"}, [&] { tensor.values<std::int8_t>()[1]; });
  expect_error(ErrorCode::ValueOutOfRange, {"I32"}, [&] { tensor.values<int>()[2]; });
  expect_error(ErrorCode::ValueOutOfRange, {"U8"}, [&] { tensor.cast(U8); });
  expect_error(ErrorCode::Unsupported, {"C64", "F32"},
               [&] { tensor.cast(C64).values<float>()[0]; });

  const Tensor flags = Tensor::wrap(buffer_of({0, 1, 2}), Bool, {3});
  EXPECT_EQ(values_in<bool>(flags), (std::vector{false, true, true}));
  EXPECT_EQ(values_in<int>(flags), (Ints{0, 1, 1}));
}

TEST(Tensors, SpanNeedsItsDTypeOrderAndAlignment) {
  const Tensor matrix = counting({2, 3});
  EXPECT_THAT(matrix.span<const int>(), ::testing::ElementsAre(0, 1, 2, 3, 4, 5));
  expect_error(kInvalid, {"I32", "F32"}, [&] { matrix.span<float>(); });
  const Tensor strided = matrix.transpose();
  expect_error(kInvalid, {"contiguous()"}, [&] { strided.span<int>(); });
  const Tensor skewed = Tensor::wrap(buffer_of("x" + raw<int>({7, 8})), I32, {2}, {}, 1);
  expect_error(kInvalid, {"aligned"}, [&] { skewed.span<int>(); });
  EXPECT_EQ(values_in<int>(skewed), (Ints{7, 8}));
  const Tensor copy = skewed.cast(I32);
  EXPECT_THAT(copy.span<int>(), ::testing::ElementsAre(7, 8));
}

TEST(Tensors, CastMakesARowMajorCopy) {
  const Tensor matrix = counting({2, 2});
  EXPECT_EQ(bytes_in(matrix.transpose().cast(BF16)),
            raw<std::uint16_t>({0, 0x4000, 0x3F80, 0x4040}));
  EXPECT_NE(matrix.cast(I32).data(), matrix.data());
  expect_error(ErrorCode::Unsupported, {"I32", "F4"}, [&] { matrix.cast(F4); });
}

}  // namespace tensor_test
}  // namespace loadstone::test
