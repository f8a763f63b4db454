#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "loadstone/tensor.h"
#include "loadstone/text.h"
#include "support/files.h"

// Tensors as plain lists of bit patterns, from which tests get their files and expected bytes.

namespace loadstone::test {

/// A row-major tensor of a dtype of at most 64 bits.
struct Model {
  std::string name{};
  DType dtype = DType::U8;
  Shape shape{};
  std::vector<std::uint64_t> codes{};  ///< One for each value, packed dtypes included.
};

inline std::int64_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

inline std::size_t bits_of(DType dtype) {
  return dtype_info(dtype).block_bytes * 8 / dtype_info(dtype).block_elements;
}

/// The codes side by side, from the lowest bit of the first byte up.
inline std::string pack(DType dtype, const std::vector<std::uint64_t>& codes) {
  const std::size_t bits = bits_of(dtype);
  std::string bytes(codes.size() * bits / 8 + 8, '\0');
  std::size_t at = 0;
  std::uint64_t begun = 0;  // What earlier codes left in the byte at `at`.
  for (const std::uint64_t code : codes) {
    const std::uint64_t word = begun | code << at % 8;
    std::memcpy(&bytes[at / 8], &word, sizeof word);
    at += bits;
    begun = at % 8 == 0 ? 0 : static_cast<std::uint8_t>(bytes[at / 8]);
  }
  bytes.resize(at / 8);
  return bytes;
}

/// Random bits, the same on every run.
inline Model noise(std::string name, DType dtype, const Shape& shape, std::uint64_t seed = 1) {
  Model model{std::move(name), dtype, shape, std::vector<std::uint64_t>(product(shape))};
  std::mt19937_64 random(seed);
  const std::size_t unused_bits = 64 - bits_of(dtype);
  for (std::uint64_t& code : model.codes) code = random() >> unused_bits;
  return model;
}

/// A tensor to store. With no `bytes`, only its place in the header is made.
struct Stored {
  std::string name{};
  DType dtype = DType::U8;
  Shape shape{};
  std::string bytes{};
};

inline Stored stored(const Model& model) {
  return {model.name, model.dtype, model.shape, pack(model.dtype, model.codes)};
}

/// `count` tensors of random U64 values, `size` bytes each, named `t0`, `t1`...
inline std::vector<Stored> noise_tensors(int count, std::int64_t size) {
  std::vector<Stored> tensors(count);
  for (int i = 0; i < count; ++i) {
    const Model model = noise("t" + std::to_string(i), DType::U64, {size / 8}, i);
    tensors[i] = {model.name, model.dtype, model.shape, raw(model.codes)};
  }
  return tensors;
}

/// A safetensors file whose data starts `skew` bytes past a multiple of 8.
inline std::string file_of(const std::vector<Stored>& tensors, std::size_t skew = 0) {
  std::string header = "{";
  std::uint64_t end = 0;
  for (const Stored& tensor : tensors) {
    const std::uint64_t begin = end;
    end += product(tensor.shape) * bits_of(tensor.dtype) / 8;
    header += (header.size() > 1 ? ",\"" : "\"") + tensor.name + R"(":{"dtype":")" +
              std::string(to_string(tensor.dtype)) + R"(","shape":)" + to_string(tensor.shape) +
              R"(,"data_offsets":[)" + std::to_string(begin) + "," + std::to_string(end) + "]}";
  }
  header += '}';
  while (header.size() % 8 != skew) header += ' ';
  std::string file = safetensors_file(header);
  for (const Stored& tensor : tensors) file += tensor.bytes;
  return file;
}

/// Of a contiguous tensor.
inline std::string_view bytes_in(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.bytes()};
}

template <Element T>
std::vector<T> values_in(const Tensor& tensor) {
  const Values<T> values = tensor.values<T>();
  return {values.begin(), values.end()};
}

/// Says where they differ, rather than printing megabytes.
inline ::testing::AssertionResult same_bytes(std::string_view actual, std::string_view expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << actual.size() << " bytes differ from the " << expected.size() << " expected, at byte "
         << std::ranges::mismatch(actual, expected).in1 - actual.begin();
}

inline void expect_tensors(const TensorMap& actual, const std::vector<Stored>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const Stored& wanted : expected) {
    const Tensor& tensor = actual.at(wanted.name);
    EXPECT_EQ(to_string(tensor.dtype()), to_string(wanted.dtype)) << wanted.name;
    EXPECT_EQ(tensor.shape(), wanted.shape) << wanted.name;
    EXPECT_TRUE(tensor.is_contiguous()) << wanted.name;
    EXPECT_TRUE(same_bytes(bytes_in(tensor), wanted.bytes)) << wanted.name;
  }
}

}  // namespace loadstone::test
