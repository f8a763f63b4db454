// Opening and loading while each call and each allocation fails in turn.

#include <optional>

#include "faults/sweep.h"
#include "faults/weights.h"
#include "io/checksum.h"

namespace loadstone::test {
namespace load_test {

constexpr Storage kOnnx{"Onnx", "model.onnx"};

std::string field(int number, const std::string& content) {
  std::string bytes(1, static_cast<char>(number << 3 | 2));
  std::size_t size = content.size();
  for (; size >= 128; size >>= 7U) bytes += static_cast<char>(size | 128U);
  return bytes + static_cast<char>(size) + content;
}

/// Of eight values each: one raw, one typed, and one in another file.
void write_onnx(const fs::path& path, const Model& model) {
  const auto tensor = [](const char* name, const std::string& data) {
    return field(5, "\x08\x08\x10\x01" + field(8, name) + data);
  };
  write_file(path.parent_path() / "data", model.at("arr_2"));
  const std::string external = "\x70\x01" + field(13, field(1, "location") + field(2, "data"));
  write_file(path, "\x08\x09" + field(7, tensor("arr_0", field(9, model.at("arr_0"))) +
                                             tensor("arr_1", field(4, model.at("arr_1"))) +
                                             tensor("arr_2", external)));
}

using Deliver = TensorMap (*)(const Checkpoint&, const LoadOptions&);

TensorMap by_load(const Checkpoint& checkpoint, const LoadOptions& options) {
  return checkpoint.load(options);
}

TensorMap by_stream(const Checkpoint& checkpoint, const LoadOptions& options) {
  TensorMap tensors;
  for (auto& [name, tensor] : checkpoint.stream(options)) tensors[name] = tensor;
  return tensors;
}

TensorMap by_bind(const Checkpoint& checkpoint, const LoadOptions& options) {
  return Scope(checkpoint, options).bind([](const Scope& scope) {
    TensorMap tensors;
    for (const std::string& name : scope.names()) tensors[name] = scope.get(name);
    return tensors;
  });
}

constexpr std::array<std::pair<const char*, Deliver>, 3> kDeliveries{
    {{"load", by_load}, {"stream", by_stream}, {"bind", by_bind}}};
constexpr std::array kModes{IoMode::Read, IoMode::Direct, IoMode::Map};

class Loading : public testing::TestWithParam<Storage> {
 protected:
  void store(int values) {
    weights = GetParam().weights(1, values);
    if (path.extension() == ".onnx") return write_onnx(path, weights.bytes());
    save(path, weights.in_memory(), GetParam().options(values));
  }

  FaultCounts sweep_opening(const fs::path& opened) const {
    const Model expected = weights.bytes();
    TensorMap tensors;
    return fail_everything({.run = [&] { tensors = load(opened, {.threads = 1}); },
                            .check =
                                [&](Outcome outcome) {
                                  EXPECT_TRUE(outcome.threw || model_of(tensors) == expected);
                                  tensors.clear();
                                }});
  }

  /// After a failure, the same checkpoint must still load.
  FaultCounts sweep_delivery(std::size_t way, const LoadOptions& options) const {
    SCOPED_TRACE(fmt::format("{}, {}{}", kDeliveries[way].first, to_string(options.io),
                             options.dtype ? ", cast" : ""));
    const Model expected = options.dtype ? weights.bytes<double>() : weights.bytes();
    std::optional<Checkpoint> checkpoint;
    TensorMap tensors;
    return fail_everything({.prepare = [&] { checkpoint = open(path); },
                            .run = [&] { tensors = kDeliveries[way].second(*checkpoint, options); },
                            .check =
                                [&](Outcome outcome) {
                                  if (outcome.threw) tensors = checkpoint->load(options);
                                  EXPECT_TRUE(model_of(tensors) == expected);
                                  tensors.clear();
                                  checkpoint.reset();
                                }});
  }

  const TempFolder folder{fast_storage()};
  const fs::path path = folder / GetParam().file;
  Weights weights;
};

using LoadingOnOneThread = Loading;

TEST_P(LoadingOnOneThread, OpeningGivesTheRightBytesOrTheTrueCause) {
  store(8);
  EXPECT_GT(sweep_opening(path)["pread"], 0U);
  if (GetParam().sharded) {
    write_file(folder / "config.json", R"({"architectures": ["A"], "dtype": "float32"})");
    EXPECT_GT(sweep_opening(folder.path())["readdir"], 0U);
  }
}

// Every delivery meets every mode, and each of them is swept with a cast and without.
TEST_P(LoadingOnOneThread, DeliveryGivesTheRightBytesOrTheTrueCause) {
  store(8);
  for (std::size_t way = 0; way < kDeliveries.size(); ++way) {
    for (std::size_t mode = 0; mode < kModes.size(); ++mode) {
      LoadOptions options{.io = kModes[mode], .threads = 1};
      if (way == mode) options.dtype = DType::F64;
      EXPECT_GT(sweep_delivery(way, options).size(), 1U);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Writable, LoadingOnOneThread, testing::ValuesIn(kWritable), storage_name);
INSTANTIATE_TEST_SUITE_P(ReadOnly, LoadingOnOneThread, testing::Values(kOnnx), storage_name);

TEST(ChecksumsOnOneThread, APieceThatFailedCanBeAddedAgain) {
  const std::string text = "the pieces of an array come in any order";
  const auto bytes = std::as_bytes(std::span(text));
  std::optional<io::Checksum> checksum;
  fail_each_allocation(
      {.prepare = [&] { checksum.emplace("a", 0, bytes.size(), io::crc32(0, bytes)); },
       .run =
           [&] {
             for (const std::size_t at : {20, 4, 12}) checksum->add(at, bytes.subspan(at, 10));
           },
       .check =
           [&](Outcome /*outcome*/) {
             checksum->add(0, bytes);
             EXPECT_TRUE(checksum->has_passed());
             checksum.reset();
           }});
}

using LoadingOnThreads = Loading;

TEST_P(LoadingOnThreads, DeliveryGivesTheRightBytesOrTheTrueCause) {
  store(kManyValues);
  for (std::size_t way = 0; way < kDeliveries.size(); ++way) {
    LoadOptions options{.io = kModes[way], .threads = kManyThreads};
    if (options.io == IoMode::Map) options.dtype = DType::F64;
    FaultCounts counts = sweep_delivery(way, options);
    EXPECT_GT(counts["pthread_create"], 0U);
    EXPECT_GT(counts["mmap"], 0U);
  }
}

INSTANTIATE_TEST_SUITE_P(, LoadingOnThreads, testing::Values(kShardSet, kDeflatedNpz),
                         storage_name);

}  // namespace load_test
}  // namespace loadstone::test
