// What the device converts has the bits that the host gives, and the same warnings.

#include <bit>
#include <cmath>
#include <numeric>

#include "cuda/support.h"
#include "device/cuda/convert_launch.h"

namespace loadstone::test::cuda_test {

class DeviceConversion : public Cuda {
 protected:
  void SetUp() override {
    if (device::cuda::kConvertImage == nullptr) GTEST_SKIP() << "LOADSTONE_CUDA_KERNEL is off";
    Cuda::SetUp();
    if (IsSkipped()) return;
    if (take_counts != nullptr) reset_context(kGpu.index);
    ASSERT_TRUE(device::accelerator(kGpu)->uploader()->converts());
  }

  /// Loads the view on both sides. Only the payload of a NaN may differ, and only if `computes`.
  static void expect_as_on_the_host(const Checkpoint& view, DType dtype, bool computes) {
    std::array<std::vector<std::string>, 2> warnings;
    const auto load_on = [&](Device device, std::vector<std::string>& said) {
      return view.load({.dtype = dtype, .device = device, .threads = 3, .on_warning = [&](auto& w) {
                          said.push_back(w.message);
                        }});
    };
    const TensorMap expected = load_on({}, warnings[0]);
    const TensorMap found = load_on(kGpu, warnings[1]);
    EXPECT_EQ(warnings[0], warnings[1]);
    for (const auto& [name, tensor] : expected) {
      if (bytes_in(found.at(name)) == bytes_in(tensor)) continue;
      EXPECT_TRUE(computes && differ_only_in_nans(found.at(name).to({}), tensor))
          << name << " to " << to_string(dtype);
    }
  }

  /// With the stand-in, checks how many kernels have run since the last call.
  static void expect_kernels(const testing::Matcher<std::uint64_t>& count) {
    if (take_counts != nullptr) {
      EXPECT_THAT(faultless_counts().launches, count);
    }
  }

  static Tensor random_bits(DType dtype, const Shape& shape) {
    static std::mt19937_64 random;
    const Tensor tensor = Tensor::empty(dtype, shape);
    for (std::size_t at = 0; at < tensor.bytes(); at += 8) {
      const std::uint64_t word = random();
      std::memcpy(tensor.data() + at, &word, std::min<std::size_t>(8, tensor.bytes() - at));
    }
    return tensor;
  }

  /// A checkpoint with an FP8 weight, and a scale for each of its blocks.
  Checkpoint scaled_fp8(const Shape& shape, const Shape& scales) {
    const auto model = folder / std::to_string(models_++);
    std::filesystem::create_directory(model);
    save(model / "model.safetensors",
         TensorMap{{"fc.weight", random_bits(F8_E4M3, shape)},
                   {"fc.weight_scale_inv", filled(scales)}},
         {.sync = false});
    write_file(
        model / "config.json",
        R"({"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}})");
    return open(model);
  }

 private:
  static bool differ_only_in_nans(const Tensor& first, const Tensor& second) {
    const Tensor a = first.cast(F32);
    const Tensor b = second.cast(F32);
    return std::ranges::equal(a.span<float>(), b.span<float>(), [](float x, float y) {
      return std::bit_cast<int>(x) == std::bit_cast<int>(y) || (std::isnan(x) && std::isnan(y));
    });
  }

  int models_ = 0;
};

TEST_F(DeviceConversion, CastsEveryCodeOfEachFloat) {
  const Tensor codes = Tensor::empty(U16, {5 << 16});
  std::iota(codes.span<std::uint16_t>().begin(), codes.span<std::uint16_t>().end(), 0);
  for (const DType from : {BF16, F16, F8_E4M3, F8_E5M2}) {
    const auto count = static_cast<std::int64_t>(codes.bytes() / dtype_info(from).block_bytes);
    const Checkpoint stored = open(TensorMap{{"w", Tensor::wrap(codes.buffer(), from, {count})}});
    for (const DType to : {F32, F16, BF16}) {
      if (to == from) continue;
      SCOPED_TRACE(to_string(from));
      expect_as_on_the_host(stored, to, false);
      expect_kernels(1);
    }
  }
}

TEST_F(DeviceConversion, DecodesEachBlockType) {
  for (const DType from :
       {Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, IQ4_NL, MXFP4, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_XS}) {
    // The last block of threads is not full.
    const Checkpoint stored = open(TensorMap{{"w", random_bits(from, {171, 768})}});
    for (const DType to : {F32, F16, BF16}) {
      SCOPED_TRACE(to_string(from));
      expect_as_on_the_host(stored, to, true);
      expect_kernels(1);
    }
  }
}

TEST_F(DeviceConversion, MultipliesFp8ByItsScales) {
  const std::vector<std::pair<Shape, Shape>> layouts{
      {{2304, 1024}, {18, 8}}, {{300, 1056}, {3, 9}},      {{512, 512}, {512, 1}},
      {{512, 512}, {}},        {{3, 256, 512}, {3, 2, 4}}, {{1, 3 << 20}, {}}};
  for (const auto& [shape, scales] : layouts) {
    SCOPED_TRACE(to_string(shape));
    expect_as_on_the_host(scaled_fp8(shape, scales), BF16, true);
    expect_kernels(testing::Gt(0));
  }
}

TEST_F(DeviceConversion, ServesSlicesThatKeepBlocksWholeAndLeavesTheRestToTheHost) {
  const Checkpoint fp8 = scaled_fp8({1024, 1024}, {8, 8}).dequantize({.dtype = F32});
  const Checkpoint blocks = open(TensorMap{{"w", random_bits(Q8_0, {1024, 1024})}}).cast(F32);
  for (const Checkpoint& whole : {fp8, blocks}) {
    for (const Slices& kept : {Slices{{100, 900, 3}}, Slices{{}, {96, 704}}}) {
      expect_as_on_the_host(whole.slice("*", kept), F16, true);
      expect_kernels(testing::Gt(0));
    }
    for (const Checkpoint& view : {whole.slice("*", {{}, {8, 520}}),
                                   whole.slice("*", {{}, {0, 1024, 2}}), whole.transpose("*")}) {
      expect_as_on_the_host(view, F16, true);
      expect_kernels(0);
    }
    // The first cast rounds, which a single conversion to F32 would not.
    expect_as_on_the_host(whole.cast(BF16), F32, true);
    expect_kernels(testing::_);
  }
}

TEST_F(DeviceConversion, FillsAMisalignedDestination) {
  const TensorMap stored{{"w", filled({1 << 18}).cast(BF16)}};
  const Tensor destination = Tensor::empty(F32, {(1 << 18) + 1}, kGpu).slice({{1}});
  open(stored).load_into({{"w", destination}});
  expect_same({{"w", destination}}, load(stored, {.dtype = F32}));
}

TEST_F(DeviceConversion, NamesTheTensorsThatOverflowThoughTheirSlabsAreReused) {
  const Tensor fitting = filled({1024, 1024}).cast(BF16);
  const Tensor wide = filled({1024, 1024});
  wide.span<float>()[12'345] = 1e6;
  TensorMap stored;
  for (int i = 0; i < 70; ++i) {
    stored[fmt::format("w{:02}", i)] = i == 1 || i == 69 ? wide.cast(BF16) : fitting;
  }
  const Checkpoint checkpoint = open(stored);
  checkpoint.load({.dtype = F16, .device = kGpu});
  ASSERT_EQ(checkpoint.warnings().size(), 2);
  EXPECT_THAT(checkpoint.warnings()[0].message,
              testing::HasSubstr("\"w01\": finite values that F16"));
  EXPECT_THAT(checkpoint.warnings()[1].message, testing::HasSubstr("\"w69\""));
}

TEST_F(StandIn, OnlyStoredBytesCrossTheLinkUnlessTheKernelIsRefused) {
  if (device::cuda::kConvertImage == nullptr) GTEST_SKIP() << "LOADSTONE_CUDA_KERNEL is off";
  const Checkpoint stored = open(TensorMap{{"w", filled({1024, 1024})}}).quantize("Q4_0");
  const TensorMap expected = stored.load({.dtype = F32});
  for (const bool refuses : {false, true}) {
    reset_context(kGpu.index);
    set_machine({.refuses_modules = refuses});
    faultless_counts();
    const TensorMap loaded = stored.load({.dtype = F32, .device = kGpu});
    EXPECT_EQ(faultless_counts().link_bytes,
              refuses ? expected.at("w").bytes() : stored.info("w").bytes);
    expect_same(loaded, expected);
  }
}

}  // namespace loadstone::test::cuda_test
