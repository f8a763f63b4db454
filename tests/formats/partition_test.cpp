#include "formats/partition.h"

#include <numeric>
#include <random>

#include "engine/catalog.h"
#include "engine/steps/steps.h"
#include "support/files.h"

namespace loadstone::test {
namespace partition_test {

formats::Arrangement arranged(const Shape& shape, const std::vector<Box>& boxes) {
  formats::Budget budget("run", 0, "the parts", Limits{}.metadata_bytes);
  return formats::arrange(
      shape, boxes, [](std::size_t box) { return "rank " + std::to_string(box); }, budget);
}

/// The boxes of a matrix whose values count from 0, joined again.
std::vector<std::int64_t> joined(const Shape& shape, const std::vector<Box>& boxes) {
  const auto partition = std::make_shared<formats::Partition>(shape);
  for (const Box& box : boxes) {
    std::vector<std::int64_t> values;
    for (std::int64_t row = box[0].start; row <= box[0].last(); ++row) {
      for (std::int64_t i = 0; i < box[1].count; ++i)
        values.push_back(row * shape[1] + box[1].start + i);
    }
    const std::string bytes(reinterpret_cast<const char*>(values.data()), 8 * values.size());
    partition->fragments.push_back({box, formats::layout_in_memory(bytes)});
  }
  partition->arrangement = arranged(shape, boxes);
  engine::Entries entries;
  entries.add("w", engine::laid_out_step({.partition = partition}, DType::I64, shape));
  const Tensor tensor = engine::Catalog::make(formats::Description(), std::move(entries)).load("w");
  const auto* first = reinterpret_cast<const std::int64_t*>(tensor.data());
  return {first, first + tensor.elements()};
}

std::vector<std::int64_t> counting(const Shape& shape) {
  std::vector<std::int64_t> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST(Partitions, BoxesThatNoStraightCutSeparatesAreJoined) {
  const std::vector<Box> pinwheel{
      {{0, 1}, {0, 2}}, {{0, 2}, {2, 1}}, {{2, 1}, {1, 2}}, {{1, 2}, {0, 1}}, {{1, 1}, {1, 1}}};
  EXPECT_EQ(joined({3, 3}, pinwheel), counting({3, 3}));
}

TEST(Partitions, AnyCutsAreJoinedAndAnyMissingOrGrownBoxIsFound) {
  std::mt19937 random(1);
  const Shape shape{9, 7};
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Box> boxes{whole(shape)};
    for (int cuts = 0; cuts < 8; ++cuts) {
      const std::size_t index = random() % boxes.size(), axis = random() % 2;
      const Range range = boxes[index][axis];
      if (range.count < 2) continue;
      const std::int64_t count = 1 + static_cast<std::int64_t>(random() % (range.count - 1));
      boxes.push_back(boxes[index]);
      boxes[index][axis].count = count;
      boxes.back()[axis] = {range.start + count, range.count - count};
    }
    std::ranges::shuffle(boxes, random);
    ASSERT_EQ(joined(shape, boxes), counting(shape));

    Range& grown = boxes.back()[0];
    const char* fault = grown.start + ++grown.count > shape[0] ? "no part of the shape" : "overlap";
    expect_error(ErrorCode::Malformed, {fault, "rank"}, [&] { arranged(shape, boxes); });
    boxes.pop_back();
    expect_error(ErrorCode::Malformed, {"no part holds"}, [&] { arranged(shape, boxes); });
  }
}

TEST(Partitions, EqualBoxesAreReplicas) {
  const Box first{{0, 2}}, second{{2, 2}};
  EXPECT_THAT(arranged({4}, {second, first, second, first}).originals,
              testing::ElementsAre(0, 1, 0, 1));
}

TEST(Partitions, FewBoxesThatMakeVeryManyCellsAreRefused) {
  constexpr std::int64_t kLength = 4000;
  std::vector<Box> boxes;
  for (std::int64_t i = 0; i < kLength; ++i) {
    boxes.push_back({{i, 1}, {0, 1}});
    boxes.push_back({{0, kLength}, {1 + i, 1}});
  }
  expect_error(ErrorCode::LimitExceeded, {"metadata_bytes"},
               [&] { arranged({kLength, kLength + 1}, boxes); });
}

}  // namespace partition_test
}  // namespace loadstone::test
