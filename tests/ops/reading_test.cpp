// The jobs that read values and write nothing: verify, diff and statistics.

#include <cmath>
#include <limits>
#include <stop_token>

#include "loadstone/loadstone.h"
#include "support/model.h"

namespace loadstone::test {
namespace reading_test {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInf = std::numeric_limits<float>::infinity();

Stored floats(const std::string& name, const Shape& shape, const std::vector<float>& values) {
  return {name, DType::F32, shape, raw(values)};
}

std::vector<std::byte> bytes_of_file(const std::vector<Stored>& tensors) {
  return to_bytes(file_of(tensors));
}

TEST(Verify, NanAndInfAreCountedAndLegal) {
  const VerifyResult result =
      verify(bytes_of_file({floats("a", {3}, {kNan, kInf, -kInf}), floats("b", {1}, {1})}));
  EXPECT_TRUE(result.ok);
  EXPECT_THAT(result.non_finite, ElementsAre(NonFinite{"a", 1, 2}));
  EXPECT_THAT((std::vector{result.nan, result.inf, result.tensor_count, result.bytes}),
              ElementsAre(1, 2, 2, 16));
}

TEST(Verify, WhatALoadToleratesIsAProblemAndTheRestIsThrown) {
  const std::string file = file_of({{"mask", DType::Bool, {3}, "\1\2\3"}});
  const VerifyResult result = verify(to_bytes(file + "junk"));
  EXPECT_FALSE(result.ok);
  EXPECT_THAT(result.problems, ElementsAre(testing::_, HasSubstr("2 bytes other than 0 and 1")));
  expect_error(ErrorCode::Truncated, {},
               [&] { verify(to_bytes(file.substr(0, file.size() - 1))); });
}

TEST(Diff, EveryNameHasARowInTheOrderOfAAndThenB) {
  using enum DiffOutcome;
  const DiffResult result =
      diff(bytes_of_file({floats("values", {2, 2}, {1, 2, 3, 4}), floats("left", {}, {1}),
                          floats("same", {1}, {kNan}), floats("shape", {1}, {1}),
                          floats("dtype", {1}, {7})}),
           bytes_of_file({floats("right", {}, {1}),
                          floats("same", {1}, {kNan}),
                          floats("values", {2, 2}, {1, 2, 1, 8}),
                          floats("shape", {1, 1}, {1}),
                          {"dtype", DType::U8, {1}, "\7"}}));
  std::vector<std::tuple<std::string, DiffOutcome, bool, bool>> rows;
  rows.reserve(result.tensors.size());
  for (const TensorDiff& row : result.tensors) {
    rows.emplace_back(row.name, row.outcome, row.a != nullptr, row.b != nullptr);
  }
  using std::tuple;
  ASSERT_THAT(
      rows,
      ElementsAre(tuple("values", ValuesDiffer, true, true), tuple("left", OnlyInA, true, false),
                  tuple("same", Equal, true, true), tuple("shape", ShapesDiffer, true, true),
                  tuple("dtype", DTypesDiffer, true, true), tuple("right", OnlyInB, false, true)));
  EXPECT_FALSE(result.equal);
  const TensorDiff& values = result.tensors[0];
  EXPECT_THAT((std::vector{values.compared, values.different}), ElementsAre(4, 2));
  EXPECT_THAT(values.first_index, ElementsAre(1, 0));
  EXPECT_THAT((std::vector{values.max_absolute, values.max_relative}), ElementsAre(4, 2));
  EXPECT_THAT(result.tensors[3].b->shape, ElementsAre(1, 1));
  EXPECT_EQ(result.tensors[4].b->dtype, DType::U8);
}

TEST(Diff, AToleranceLetsDTypesDiffer) {
  const auto a = bytes_of_file({floats("w", {1}, {7.5F})});
  const auto b = bytes_of_file({{"w", DType::U8, {1}, "\7"}});
  EXPECT_TRUE(diff(a, b, {.atol = 0.5}).equal);
  EXPECT_FALSE(diff(a, b, {.atol = 0.25}).equal);
  expect_error(ErrorCode::InvalidArgument, {"rtol", "-1"}, [&] { diff(a, b, {.rtol = -1}); });
}

TEST(Statistics, TheyDescribeTheFiniteValuesAndShowEveryChunk) {
  const std::string largest = raw<std::uint64_t>({UINT64_MAX});
  const Tensor blocks = Tensor::empty(DType::IQ2_XS, {256});
  std::fill_n(blocks.data(), blocks.bytes(), std::byte{'x'});
  const std::vector<Stored> stored{{"u", DType::U64, {1}, largest},
                                   floats("f", {4}, {1, kNan, 5, kInf})};
  std::string seen;
  std::vector<std::string> warnings;
  const auto all = statistics(
      open({bytes_of_file(stored), TensorMap{{"q", blocks}}}),
      {.on_warning = [&](const Warning& warning) { warnings.push_back(warning.message); },
       .on_chunk =
           [&](const Chunk& chunk) {
             seen.append(reinterpret_cast<const char*>(chunk.bytes.data()), chunk.bytes.size());
           }});
  ASSERT_EQ(all.size(), 3);
  EXPECT_EQ(std::get<std::uint64_t>(all[0].value().max), UINT64_MAX);
  const Statistics& f = all[1].value();
  EXPECT_THAT((std::vector{f.nan, f.inf, f.finite}), ElementsAre(1, 1, 2));
  EXPECT_THAT((std::vector{std::get<double>(f.min), std::get<double>(f.max), f.mean, f.stddev}),
              ElementsAre(1, 5, 3, 2));
  EXPECT_EQ(all[2].value().finite, 256);
  EXPECT_THAT(warnings, ElementsAre());
  EXPECT_EQ(seen, largest + stored[1].bytes + std::string(74, 'x'));
}

TEST(Reading, AStopRequestEndsEachJob) {
  const Checkpoint checkpoint = open(bytes_of_file({floats("w", {1}, {1})}));
  std::stop_source source;
  source.request_stop();
  const std::stop_token stop = source.get_token();
  expect_error(ErrorCode::Cancelled, {}, [&] { verify(checkpoint, {.stop = stop}); });
  expect_error(ErrorCode::Cancelled, {}, [&] { diff(checkpoint, checkpoint, {.stop = stop}); });
  expect_error(ErrorCode::Cancelled, {}, [&] { statistics(checkpoint, {.stop = stop}); });
}

}  // namespace reading_test
}  // namespace loadstone::test
