// tests/peers reads the files of llama-imatrix itself, and checks what they do to the weights.

#include "loadstone/loadstone.h"
#include "support/model.h"

namespace loadstone::test {
namespace imatrix_test {

class Imatrix : public testing::Test {
 protected:
  /// The weight's blocks, when it is quantised with this file.
  std::string quantized_with(const std::string& file, const Limits& limits = {}) const {
    const std::string weights = file_of({{"w.weight", DType::F32, {2, 32}, ramp(64)}});
    const QuantizeOptions options{.imatrix = write_file(folder / "imatrix", file)};
    return std::string(bytes_in(
        open(to_bytes(weights), {.limits = limits}).quantize("Q4_0", options).load("w.weight")));
  }

  static std::string ramp(int count) {
    std::string bytes;
    for (int i = 0; i < count; ++i) bytes += raw<float>({static_cast<float>(i * i)});
    return bytes;
  }

  static std::string gguf() {
    const std::string tensors = file_of({{"w.weight.in_sum2", DType::F32, {1, 32}, ramp(32)},
                                         {"w.weight.counts", DType::F32, {1, 1}, raw<float>({2})}});
    std::vector<std::byte> bytes;
    save(bytes, open(to_bytes(tensors)), {.format = "gguf"});
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  const TempFolder folder;
  const std::string entry =
      raw<std::int32_t>({8}) + "w.weight" + raw<std::int32_t>({2, 32}) + ramp(32);
  const std::string bare_dat = raw<std::int32_t>({1}) + entry;
  const std::string dat = bare_dat + raw<std::int32_t>({7, 4}) + "text";
};

TEST_F(Imatrix, TheTrailerIsOptional) {
  EXPECT_EQ(quantized_with(bare_dat), quantized_with(gguf()));
  EXPECT_EQ(quantized_with(dat), quantized_with(gguf()));
}

TEST_F(Imatrix, DamageGivesAnErrorThatNamesTheFileOrWeightsThatLoad) {
  for (const std::string& file : {dat, gguf()}) {
    const std::string intact = quantized_with(file);
    for (std::size_t at = 0; at < file.size(); ++at) {
      SCOPED_TRACE("byte " + std::to_string(at));
      for (const int flipped : {0, 0x01, 0x40, 0xFF}) {
        std::string damaged = flipped == 0 ? file.substr(0, at) : file;
        if (flipped != 0) damaged[at] = static_cast<char>(damaged[at] ^ flipped);
        try {
          const std::string blocks = quantized_with(damaged);
          EXPECT_TRUE(flipped != 0 || blocks == intact);
        } catch (const Error& error) {
          EXPECT_NE(error.code(), ErrorCode::OutOfMemory);
          EXPECT_THAT(error.what(), testing::HasSubstr((folder / "imatrix").string()));
        }
      }
    }
  }
}

TEST_F(Imatrix, TheModelsLimitsHold) {
  const std::string twice = raw<std::int32_t>({2}) + entry + entry;
  expect_error(ErrorCode::DuplicateName, {"w.weight"}, [&] { quantized_with(twice); });
  expect_error(ErrorCode::LimitExceeded, {"tensors"},
               [&] { quantized_with(twice, {.tensors = 1}); });
  const std::string long_name = bare_dat + raw<std::int32_t>({7, 9000}) + std::string(9000, 'x');
  expect_error(ErrorCode::LimitExceeded, {"metadata_bytes"},
               [&] { quantized_with(long_name, {.metadata_bytes = 8000}); });
}

}  // namespace imatrix_test
}  // namespace loadstone::test
