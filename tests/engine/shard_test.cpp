// One rank's part of a checkpoint. The peers' tests compare with torch.chunk, MLX and DTensors.

#include "loadstone/loadstone.h"
#include "support/model.h"
#include "support/watch.h"

namespace loadstone::test {
namespace shard_test {

using enum DType;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

Stored counting(std::string name, const Shape& shape) {
  std::vector<std::int32_t> values(product(shape));
  std::iota(values.begin(), values.end(), 0);
  return {std::move(name), I32, shape, raw(values)};
}

Checkpoint open_stored(const std::vector<Stored>& tensors) {
  return open(to_bytes(file_of(tensors)));
}

std::vector<std::int32_t> part_of(const Shape& shape, int rank, int ranks, const ShardRule& rule) {
  return values_in<std::int32_t>(
      open_stored({counting("w", shape)}).shard(rank, ranks, {rule}).load("w"));
}

TEST(Shard, CutsAnyAxisInChunksAndLeavesSurplusRanksNothing) {
  EXPECT_THAT(part_of({5}, 1, 4, {"w"}), ElementsAre(2, 3));
  EXPECT_THAT(part_of({5}, 2, 4, {"w"}), ElementsAre(4));
  EXPECT_THAT(part_of({5}, 3, 4, {"w"}), IsEmpty());
  EXPECT_THAT(part_of({2, 3}, 0, 2, {"w", -1}), ElementsAre(0, 1, 3, 4));
  EXPECT_THAT(part_of({0, 3}, 1, 2, {"w"}), IsEmpty());
}

TEST(Shard, CutsEachSegmentByItselfAndCopiesScarceHeads) {
  const ShardRule qkv{"w", 0, {{0, 4}, {4, 2}, {4, 2}}};
  EXPECT_THAT(part_of({16}, 1, 2, qkv), ElementsAre(4, 5, 6, 7, 10, 11, 14, 15));
  EXPECT_THAT(part_of({16}, 1, 4, qkv), ElementsAre(2, 3, 8, 9, 12, 13));
  EXPECT_THAT(part_of({16}, 2, 4, qkv), ElementsAre(4, 5, 10, 11, 14, 15));
  EXPECT_THAT(part_of({6}, 1, 2, {"w", 0, {{6, 3}}}), ElementsAre(4, 5));
}

TEST(Shard, TakesTheFirstRuleAndLeavesOtherTensorsWhole) {
  const Checkpoint part =
      open_stored({counting("a.w", {4, 4}), counting("b.w", {4, 4}), counting("norm", {4})})
          .shard(0, 2, {{"a.w", 1}, {"*.w", 0}, {"b.*", 1}});
  EXPECT_EQ(part.info("a.w").shape, (Shape{4, 2}));
  EXPECT_EQ(part.info("b.w").shape, (Shape{2, 4}));
  EXPECT_TRUE(part.info("norm").location);
}

TEST(Shard, RefusesWhatDoesNotFit) {
  const auto refused = [](ErrorCode code, const std::string& said, int rank, ShardRule rule) {
    expect_error(code, {said}, [&] { part_of({6}, rank, 4, rule); });
  };
  refused(ErrorCode::InvalidArgument, "no rank 4", 4, {"w"});
  refused(ErrorCode::InvalidArgument, "no rank -1", -1, {"w"});
  refused(ErrorCode::TensorNotFound, "no tensor matches \"x*\"", 0, {"x*"});
  refused(ErrorCode::TensorNotFound, "no tensor matches \"x\"", 0, {"x"});
  refused(ErrorCode::InvalidArgument, "no axis 1", 0, {"w", 1});
  refused(ErrorCode::ShapeMismatch, "cover 5 of", 0, {"w", 0, {{2}, {3}}});
  refused(ErrorCode::ShapeMismatch, "longer", 0, {"w", 0, {{2}, {INT64_MAX}}});
  refused(ErrorCode::ShapeMismatch, "4 equal heads", 0, {"w", 0, {{6, 4}}});
  refused(ErrorCode::InvalidArgument, "3 heads", 0, {"w", 0, {{6, 3}}});
  refused(ErrorCode::InvalidArgument, "only one", 0, {"w", 0, {{}, {}}});
  refused(ErrorCode::InvalidArgument, "length -1", 0, {"w", 0, {{-1}, {}}});
}

TEST(Shard, KeepsTensorsTiedIfTheyAreCutAlike) {
  const Tensor tensor = open_stored({counting("w", {4, 4})}).load("w");
  const Checkpoint tied = open(TensorMap{{"a", tensor}, {"b", tensor}, {"c", tensor}});
  const TempFolder folder;
  save(folder / "part.safetensors", tied.shard(1, 2, {{"a"}, {"b", -2}, {"c", 1}}),
       {.write_tied_once = true});
  const Checkpoint saved = open(folder / "part.safetensors");
  EXPECT_EQ(saved.size(), 2);
  EXPECT_EQ(saved.info("c").shape, (Shape{4, 2}));
}

TEST(Shard, CutsScalesWithTheirWeightWhateverTheRulesSay) {
  // 1, 2, 4 and -1 in FP8.
  const Checkpoint model = open_stored({{"l.weight", F8_E4M3, {2, 2}, "\x38\x40\x48\xB8"},
                                        {"l.weight_scale", F32, {2, 1}, raw<float>({2, 10})}});
  const Checkpoint rows = model.shard(1, 2, {{"*scale", 1}, {"l.weight", 0}});
  EXPECT_THAT(values_in<float>(rows.load("l.weight_scale")), ElementsAre(10));
  EXPECT_THAT(values_in<float>(rows.dequantize().load("l.weight")), ElementsAre(40, -10));
  const Checkpoint columns = model.shard(1, 2, {{"*", 1}});
  EXPECT_EQ(columns.scaling("l.weight"), (Scaling{"fp8", 8, {2, 1}, {1, 1}, "l.weight_scale"}));
  EXPECT_THAT(values_in<float>(columns.dequantize().load("l.weight")), ElementsAre(4, -10));
  EXPECT_EQ(model.shard(1, 2, {{"*scale"}}).info("l.weight_scale").shape, (Shape{2, 1}));
  expect_error(ErrorCode::Unsupported, {"no longer fit"},
               [&] { model.transpose("l.weight").shard(0, 2, {{"l.weight"}}); });
}

TEST(Shard, RefusesACutInsideABlockOnEveryRank) {
  const Checkpoint plain = open_stored({{"l.weight", F32, {2, 96}, std::string(768, '\0')}});
  for (const Checkpoint& model :
       {plain.quantize("Q8_0"), plain.quantize("mlx-4", {.group_size = 32})}) {
    EXPECT_EQ(model.shard(2, 3, {{"*", 1}}).dequantize().info("l.weight").shape, (Shape{2, 32}));
    // Of 12 heads on 5 ranks, the last rank gets none, and so cuts no block itself.
    for (int rank = 0; rank < 5; ++rank) {
      expect_error(ErrorCode::Unsupported, {"l.weight", "block of 32", "dequantize"},
                   [&] { model.shard(rank, 5, {{"*", 1, {{0, 12}}}}); });
    }
  }
  expect_error(ErrorCode::Unsupported, {"GPTQ", "l.qweight"}, [] {
    open_stored({counting("l.qweight", {2, 2}), counting("l.scales", {2})}).shard(0, 2, {{"*"}});
  });
}

TEST(Shard, ReadsItsOwnRowsAloneAndOtherCutsInFewReads) {
  constexpr std::int64_t kBytes = 16 * kMebibyte;
  const std::string header = file_of({{"w", U8, {512, kBytes / 512}}});
  const auto source = std::make_shared<WatchedSource>(header, header.size() + kBytes);
  const Checkpoint whole = open(std::shared_ptr<const Source>(source));
  const auto load_part = [&](const Checkpoint& part) {
    source->reads = source->bytes_read = 0;
    part.load({.threads = 2});
  };
  load_part(whole.shard(1, 4, {{"w", 0}}));
  EXPECT_EQ(source->bytes_read, kBytes / 4);
  EXPECT_LE(source->reads, 2);
  load_part(whole.shard(1, 4, {{"w", 0, {{128}, {384}}}}));
  EXPECT_EQ(source->bytes_read, kBytes / 4);
  load_part(whole.shard(1, 4, {{"w", 1}}));
  EXPECT_LE(source->bytes_read, kBytes);
  EXPECT_LE(source->reads, 20);
  load_part(whole.shard(1, 4, {{"w", 1}}).transpose("w"));
  EXPECT_LE(source->bytes_read, kBytes);
}

}  // namespace shard_test
}  // namespace loadstone::test
