// Pickles that torch would not write. tests/peers has those that it does.

#include <numeric>
#include <random>

#include "formats/samples.h"

namespace loadstone::test {
namespace pytorch_test {

using namespace std::string_literals;
using testing::ElementsAre;

// Pieces of pickles, in the opcodes that are text.

std::string text(const std::string& content) { return 'V' + content + '\n'; }
std::string number(std::int64_t value) { return fmt::format("I{}\n", value); }
std::string put(int label) { return fmt::format("p{}\n", label); }
std::string get(int label) { return fmt::format("g{}\n", label); }
std::string dict(const std::string& entries) { return '(' + entries + 'd'; }

std::string tuple(const Shape& numbers) {
  std::string items;
  for (const std::int64_t each : numbers) items += number(each);
  return '(' + items + 't';
}

std::string repeated(const std::string& piece, int count) {
  std::string pieces;
  while (count-- > 0) pieces += piece;
  return pieces;
}

/// A view of the one storage, which has `count` F32 values.
std::string tensor(const Shape& shape = {2}, const Strides& strides = {1}, std::int64_t offset = 0,
                   std::int64_t count = 6) {
  return "ctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nFloatStorage\nV0\nVcpu\n" +
         number(count) + "NtQ" + number(offset) + tuple(shape) + tuple(strides) + "I00\n}tR";
}

/// Each value of its storage is its own position.
std::string legacy_file(const std::string& object, std::uint64_t count = 6) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return "L119547037146038801333356L\n.I1001\n.}." + object + ".(V0\nl." +
         raw<std::uint64_t>({count}) + raw(values);
}

Checkpoint open_object(const std::string& object, const Limits& limits = {}) {
  return open(to_bytes(legacy_file(object)), {.limits = limits});
}

TEST(Pickle, CallsAreRecordedAndNeverMade) {
  const TempFolder folder;
  const std::string path = text(text_of(folder / "made"));
  const Checkpoint checkpoint =
      open_object(dict(text("reduce") + "cos\nmkdir\n(" + path + "tR" + text("inst") + '(' + path +
                       "iposix\nmkdir\n" + text("obj") + "(cos\nmakedirs\n" + path + 'o' +
                       text("extension") + "\x82\x07)R" + text("w") + tensor()));
  EXPECT_THAT(checkpoint.names(), ElementsAre("w"));
  EXPECT_THAT(checkpoint.unknown_classes(),
              ElementsAre("copyreg.extension_7", "os.makedirs", "os.mkdir", "posix.mkdir"));
  expect_warning(checkpoint, WarningCode::Ignored, {"reduce", "inst", "obj", "extension"});
  EXPECT_TRUE(list_tree(folder.path()).empty());
}

TEST(Pickle, CyclesAreNotFollowed) {
  const std::string list = ']' + put(1) + '(' + get(0) + get(1) + tensor() + 'e';
  const std::string object =
      "cm\nC\n)R" + put(2) + dict(text("self") + get(2) + get(2) + tensor()) + 'b';
  EXPECT_THAT(open_object('}' + put(0) + '(' + text("l") + list + text("o") + object + 'u').names(),
              ElementsAre("l.2", "o.#1"));
}

TEST(Pickle, AWebOfCyclesIsNotWalkedPathByPath) {
  constexpr int kLists = 40;  // Each holds the root and all the others.
  std::string object = ']' + put(kLists);
  std::string all = get(kLists);
  for (int i = 0; i < kLists; ++i) {
    object += ']' + put(i) + 'a';
    all += get(i);
  }
  for (int i = 0; i < kLists; ++i) object += get(i) + '(' + all + "e0";
  EXPECT_THAT(open_object(object + tensor() + 'a').names(), ElementsAre("40"));
}

TEST(Pickle, SharingIsCountedBeforeAnyNameIsMade) {
  const std::string doubling = "2\x86";  // A pair of what is on the stack.
  EXPECT_THAT(open_object(tensor() + repeated(doubling, 2)).names(),
              ElementsAre("0.0", "0.1", "1.0", "1.1"));
  expect_error(ErrorCode::LimitExceeded, {"number of tensors"},
               [&] { open_object(tensor() + repeated(doubling, 100)); });
  EXPECT_THAT(open_object("(N" + repeated(doubling, 100) + tensor() + 'l').names(),
              ElementsAre("1"));
}

// Without the limit, each of these would take tens of gigabytes, or as many steps.
TEST(Pickle, WhatIsSharedIsPaidForAtEachUse) {
  const std::string huge = 'X' + raw<std::uint32_t>({1 << 20}) + std::string(1 << 20, 'k');
  const std::string wide = dict(repeated("K\x01N", 50'000));
  const std::string array = "cnumpy.core.multiarray\nscalar\n(cnumpy\ndtype\n(Vu1\ntR" + huge + 't';
  for (const std::string& object : {
           huge + put(0) + dict(repeated("h\0N"s, 50'000)),
           "cm\nC\n" + put(0) + wide + put(1) + '(' + repeated("h\0)Rh\1b"s, 20'000) + 'l',
           array + put(1) + '0' + put(0) + '(' + repeated("h\0h\1R"s, 20'000) + 'l',
       }) {
    expect_error(ErrorCode::LimitExceeded, {"metadata_bytes"},
                 [&] { open_object(tensor() + object, {.metadata_bytes = 10 << 20}); });
  }
  expect_error(ErrorCode::Malformed, {"1,024 bytes"}, [&] { open_object(huge + "2\x93"); });
  expect_error(ErrorCode::Malformed, {"label"}, [] { open_object('N' + put(60'000'000)); });
}

TEST(Pickle, NestingIsLimitedAndNeverOverflowsTheStack) {
  const auto nested = [](int depth) { return tensor() + std::string(depth, '\x85'); };
  EXPECT_EQ(open_object(nested(128)).size(), 1U);
  expect_error(ErrorCode::LimitExceeded, {"nesting", "129"}, [&] { open_object(nested(129)); });
  EXPECT_EQ(open_object(nested(129), {.nesting = 200}).size(), 1U);
  expect_error(ErrorCode::Unsupported, {"nesting", "1,000"},
               [&] { open_object(nested(50'000), {.nesting = UINT64_MAX}); });
  // A value that was met near the top counts in full where it is met again.
  expect_error(ErrorCode::LimitExceeded, {"nesting"},
               [&] { open_object(nested(100) + '2' + std::string(100, '\x85') + '\x86'); });
}

TEST(Pickle, LimitsOfRankAndCount) {
  expect_error(ErrorCode::LimitExceeded, {"rank", "65"},
               [] { open_object(tensor(Shape(65, 1), Strides(65, 1))); });
  expect_error(ErrorCode::LimitExceeded, {"tensors"},
               [] { open_object(tensor() + "22\x87", {.tensors = 2}); });
}

TEST(Pickle, BrokenProgramsAreRefused) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"N(\x85", "too few values"},
      {"Nt", "no mark"},
      {get(3), "reference to nothing"},
      {")Na", "do not fit"},
      {"(Nd", "do not fit"},
      {"]Nb", "no object"},
      {"(o", "no class"},
      {"Ix\n", "no digits"},
      {"S'\\x4'\n", "escape"},
      {"V\\UFFFFFFFF\n", "escape"},
      {"\x97", "0x97"},
      {"\x8e" + std::string(8, '\xff'), "claims"},
  };
  for (const auto& each : cases) {
    expect_error(ErrorCode::Malformed, {each.second}, [&] { open_object(each.first); });
  }
}

TEST(Pytorch, AViewMustLieWithinItsStorage) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 58;
  EXPECT_EQ(model_of(open_object(tensor({2}, {4}, 1)).load()).at("arr_0"), raw<float>({1, 5}));
  EXPECT_EQ(open_object(tensor({0}, {1}, kHuge)).info("arr_0").bytes, 0U);
  for (const std::string& view :
       {tensor({7}), tensor({2}, {4}, 2), tensor({1}, {1}, INT64_MAX), tensor({1}, {1}, -1),
        tensor({2}, {-1}, 1), tensor({-1}), tensor({2}, {}), tensor({65}, {kHuge}),
        tensor({kHuge, kHuge}, {0, 0}), tensor({2}, {1}, 0, 7)}) {
    SCOPED_TRACE(view);
    expect_error(ErrorCode::Malformed, {}, [&] { open_object(view); });
  }
  expect_error(ErrorCode::OutOfMemory, {}, [] { open_object(tensor({kHuge}, {0})).load(); });
}

TEST(Pytorch, AnOldStorageMayBeAViewOfAnother) {
  const std::string view = "(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI6\n(V1\nI2\nI3\nttQ";
  EXPECT_EQ(model_of(open_object(view).load()).at("arr_0"), raw<float>({2, 3, 4}));
}

/// The legacy form with a strided tensor and a numpy array, and an archive.
std::vector<std::string> sample_files() {
  const std::string array = "cnumpy.core.multiarray\n_reconstruct\n)R(I1\n" + tuple({1, 2}) +
                            "cnumpy\ndtype\n(Vi2\ntR(I3\nV>\ntbI01\nC\004abcdtb";
  const std::string legacy =
      legacy_file(dict(text("w") + tensor({3, 2}, {1, 3}) + text("n") + array));
  const TempFolder folder;
  save(folder / "w.pt", open(to_bytes(legacy)).select({"w"}), {.sync = false});
  return {legacy, read_file(folder / "w.pt")};
}

TEST(Pytorch, AFileCutAtAnyLengthIsRefusedAtOpen) {
  for (const std::string& file : sample_files()) {
    for (std::size_t size = 0; size < file.size(); ++size) {
      EXPECT_THROW(open(to_bytes(file.substr(0, size))), Error) << size;
    }
  }
}

TEST(Pytorch, AFileWithAnyByteAlteredIsRefusedOrLoads) {
  for (const std::string& file : sample_files()) {
    std::size_t refused = 0;
    for (std::size_t at = 0; at < file.size(); ++at) {
      for (const int flip : {0x01, 0x80}) {
        std::string altered = file;
        altered[at] = static_cast<char>(altered[at] ^ flip);
        std::optional<Checkpoint> checkpoint;
        try {
          checkpoint = open(to_bytes(altered));
        } catch (const Error& error) {
          EXPECT_TRUE(error.code() != ErrorCode::InvalidArgument) << at << ": " << error.what();
          ++refused;
          continue;
        }
        for (const TensorInfo& info : checkpoint->infos()) {
          if (info.dtype == DType::Unknown) continue;
          EXPECT_EQ(checkpoint->load(info.name, {.threads = 1}).bytes(), info.bytes) << at;
        }
      }
    }
    EXPECT_GT(refused, 0U);
  }
}

/// The positions that a view picks out of its storage, row-major.
std::vector<double> positions(const Shape& shape, const Strides& strides, std::int64_t offset) {
  std::vector<double> found{static_cast<double>(offset)};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (const double start : std::exchange(found, {})) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) {
        found.push_back(start + static_cast<double>(i * strides[axis]));
      }
    }
  }
  return found;
}

std::string joined_chunks(const Checkpoint& checkpoint) {
  std::string bytes;
  for (const Chunk& chunk : checkpoint.chunks()) bytes += to_text(chunk.bytes);
  return bytes;
}

TEST(Pytorch, StridedTensorsComposeWithViews) {
  constexpr std::int64_t kCount = 30'000;
  std::mt19937 random(1);
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
  std::string entries;
  std::vector<std::pair<Shape, Strides>> layouts(100);
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    auto& [shape, strides] = layouts[i];
    for (std::int64_t rank = 2 + below(3); rank > 0; --rank) {
      shape.push_back(1 + below(6));
      strides.push_back(Strides{0, 1, 1, 2, 6, 36, 1400}[below(7)]);
    }
    entries += tensor(shape, strides, 3, kCount);
  }
  const TempFolder folder;
  const std::string file = legacy_file('(' + entries + 'l', kCount);
  for (const Checkpoint& all : {open(to_bytes(file)), open(write_file(folder / "file", file))}) {
    for (std::size_t i = 0; i < layouts.size(); ++i) {
      auto [shape, strides] = layouts[i];
      const std::string name = std::to_string(i);
      const auto axis = static_cast<int>(below(std::ssize(shape)));
      std::swap(shape[0], shape[axis]);
      std::swap(strides[0], strides[axis]);
      Slices slices;
      std::int64_t offset = 3;
      for (std::size_t each = 0; each < shape.size(); ++each) {
        const Slice& slice = slices.emplace_back(Slice{below(shape[each]) / 2, {}, 1 + below(2)});
        offset += slice.start * strides[each];
        shape[each] = (shape[each] - slice.start - 1) / slice.step + 1;
        strides[each] *= slice.step;
      }
      const Checkpoint view =
          all.select({name}).transpose(name, 0, axis).slice(name, slices).cast(DType::F64);
      const std::string expected = raw(positions(shape, strides, offset));
      EXPECT_TRUE(model_of(view.load()).at(name) == expected) << name;
      EXPECT_TRUE(joined_chunks(view) == expected) << name;
    }
  }
}

}  // namespace pytorch_test
}  // namespace loadstone::test
