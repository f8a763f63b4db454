// The same tests run against the stand-in driver, and against NVIDIA's where there is a GPU.

#include <dlfcn.h>
#include <fmt/format.h>

#include <random>
#include <thread>

#include "device/accelerator.h"
#include "device/cuda/driver.h"
#include "loadstone/loadstone.h"
#include "stand_in.h"
#include "support/files.h"
#include "support/watch.h"

namespace loadstone::test {
namespace cuda_test {

using device::cuda::address_of;
using device::cuda::check;
using device::cuda::driver;
using device::cuda::InContext;
using enum DType;

constexpr Device kGpu{DeviceKind::Cuda, 0};
constexpr Device kSecondGpu{DeviceKind::Cuda, 1};

template <class Function>
Function* stand_in(const char* name) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}
const auto take_counts = stand_in<decltype(stand_in_take_counts)>("stand_in_take_counts");
const auto fail_after = stand_in<decltype(stand_in_fail_after)>("stand_in_fail_after");

CUcontext context_of(Device device) {
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device.index), "retain");
  return context;
}

/// Fetched by the driver, which does not wait for the library's streams.
std::string bytes_in(const Tensor& tensor) {
  std::string bytes(tensor.bytes(), '\0');
  if (bytes.empty()) return bytes;
  if (tensor.device() == Device{}) return {reinterpret_cast<char*>(tensor.data()), bytes.size()};
  const InContext current(context_of(tensor.device()));
  check(driver().cuMemcpyDtoH(bytes.data(), address_of(tensor.data()), bytes.size()), "fetch");
  return bytes;
}

void expect_same(const TensorMap& found, const TensorMap& expected, Device device = kGpu) {
  ASSERT_EQ(found.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    const Tensor& ours = found.at(name);
    EXPECT_EQ(ours.device(), device) << name;
    EXPECT_EQ(ours.dtype(), tensor.dtype()) << name;
    EXPECT_EQ(ours.shape(), tensor.shape()) << name;
    EXPECT_TRUE(bytes_in(ours) == bytes_in(tensor.contiguous())) << name;
  }
}

/// Finite values, of which no two slabs' worth are alike.
Tensor filled(const Shape& shape) {
  static std::minstd_rand random;
  const Tensor tensor = Tensor::empty(F32, shape);
  const std::span<float> values = tensor.span<float>();
  const std::size_t period = std::min<std::size_t>(values.size(), 10'007);
  for (float& value : values.first(period)) value = static_cast<float>(random() % 4001) / 64 - 31;
  for (std::size_t at = period; at < values.size(); at += period) {
    std::memcpy(&values[at], values.data(), std::min(period, values.size() - at) * sizeof(float));
  }
  return tensor;
}

/// A stream of the caller's, with a copy of zeros over the tensor still queued on it.
class QueuedZeros {
 public:
  explicit QueuedZeros(const Tensor& target)
      : context_(context_of(target.device())), zeros_(target.bytes()) {
    const InContext current(context_);
    stream_ = device::cuda::make_stream(context_);
    check(driver().cuMemHostRegister(zeros_.data(), zeros_.size(), CU_MEMHOSTREGISTER_PORTABLE),
          "pin");
    check(driver().cuMemcpyHtoDAsync(address_of(target.data()), zeros_.data(), zeros_.size(),
                                     stream_.get()),
          "queue");
  }
  QueuedZeros(const QueuedZeros&) = delete;
  QueuedZeros& operator=(const QueuedZeros&) = delete;
  ~QueuedZeros() {
    stream_.reset();
    device::cuda::release_in(context_, [this] { driver().cuMemHostUnregister(zeros_.data()); });
  }

  void* stream() const { return stream_.get(); }
  void spoil() { zeros_.front() = 1; }

 private:
  CUcontext context_;
  std::vector<char> zeros_;
  device::cuda::OwnedStream stream_;
};

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    try {
      Tensor::empty(U8, {0}, kGpu);
    } catch (const Error& error) {
      if (std::getenv("LOADSTONE_NEEDS_GPU") != nullptr) throw;  // NOLINT(concurrency-mt-unsafe)
      GTEST_SKIP() << error.what();
    }
    has_driver_ = true;
  }

  void TearDown() override {
    if (!has_driver_) return;
    CUcontext left = nullptr;
    EXPECT_NE(driver().cuCtxPopCurrent(&left), CUDA_SUCCESS) << "the thread was left in a context";
    EXPECT_EQ(memory().active, before_);
    if (take_counts == nullptr) return;
    const StandInCounts counts = take_counts();
    EXPECT_EQ(counts.faults, 0);
    EXPECT_EQ(counts.device_bytes + counts.pinned_bytes + counts.handles, 0);
  }

  static TensorMap mixed() {
    TensorMap tensors{{"large", filled({1100, 512})},
                      {"empty", filled({0, 3})},
                      {"scalar", filled({})},
                      {"ids", filled({7}).cast(I64)}};
    for (int i = 0; i < 20; ++i) tensors[fmt::format("small.{}.weight", i)] = filled({i + 1, 64});
    return tensors;
  }

  const TempFolder folder;

 private:
  bool has_driver_ = false;
  std::uint64_t before_ = memory().active;
};

class StandIn : public Cuda {
 protected:
  void SetUp() override {
    if (take_counts == nullptr) GTEST_SKIP() << "only the stand-in driver counts and fails";
    Cuda::SetUp();
  }
};

TEST(NoDriver, IsSaid) {
  if (dlopen("libcuda.so.1", RTLD_NOW) != nullptr) GTEST_SKIP() << "there is a driver";
  expect_error(ErrorCode::Device, {"cuda:0", "no CUDA driver"}, [] { filled({1}).to(kGpu); });
}

TEST_F(Cuda, LoadsEachFormatInEachMode) {
  TensorMap tensors = mixed();
  tensors.erase("empty");
  tensors.erase("scalar");
  for (const char* name : {"m.safetensors", "m.gguf", "m.pt", "m.npz", "deflated.npz"}) {
    save(folder / name, tensors, {.sync = false, .compress = name[0] == 'd'});
    expect_same(load(folder / name, {.device = kGpu, .threads = 3}), tensors);
  }
  for (const IoMode io : {IoMode::Read, IoMode::Direct, IoMode::Map}) {
    expect_same(load(folder / "m.safetensors", {.device = kGpu, .io = io}), tensors);
  }
}

TEST_F(Cuda, DeliversEachViewAsTheCpuGetsIt) {
  const Checkpoint stored = open(mixed());
  const Checkpoint small = stored.filter("small.*");
  for (const Checkpoint& view :
       {stored, stored.cast(BF16), stored.transpose("large"),
        stored.slice("large", {{3, 900, 2}, {100}}), small.byteswap("*"),
        stored.concat("joined", {"small.3.weight", "small.9.weight"}), small.quantize("Q8_0"),
        small.quantize("mlx-4"), small.quantize("mlx-4").dequantize()}) {
    expect_same(view.load({.device = kGpu, .threads = 4}), view.load());
  }
}

TEST_F(Cuda, ReusesASlabOnlyAfterItsCopy) {
  const TensorMap tensors{{"a", filled({6000, 2048})}, {"b", filled({3000, 2048})}};
  const Checkpoint checkpoint = open(tensors);
  const std::uint64_t before = memory().active;
  const TensorMap loaded = checkpoint.load({.device = kGpu, .threads = 4});
  expect_same(loaded, tensors);
  EXPECT_EQ(memory().active - before, 9000 * 2048 * 4);
  if (take_counts == nullptr) return;
  const StandInCounts counts = take_counts();
  EXPECT_EQ(counts.faults, 0);
  EXPECT_EQ(counts.device_bytes, 9000 * 2048 * 4);
  EXPECT_GT(counts.most_pinned_bytes, 8 * kMebibyte) << "copies did not overlap with reads";
  EXPECT_LE(counts.most_pinned_bytes, 40 * kMebibyte) << "slabs were not reused";
}

TEST_F(Cuda, StreamsAndCanBeLeftEarly) {
  const TensorMap tensors{
      {"a", filled({2100, 2048})}, {"b", filled({9})}, {"c", filled({2000, 2048})}};
  TensorMap streamed;
  for (auto [name, tensor] : open(tensors).stream({.device = kGpu, .threads = 3})) {
    expect_same({{name, tensor}}, {{name, tensors.at(name)}});
    streamed[name] = tensor;
  }
  expect_same(streamed, tensors);
  EXPECT_EQ(open(tensors).stream({.device = kGpu, .threads = 3}).next().value().name, "a");
}

TEST_F(Cuda, FillsStridedDestinationsAndNothingBetween) {
  const Tensor background = filled({40, 24, 600});
  const std::vector<std::function<Tensor(const Tensor&)>> parts{
      [](const Tensor& all) { return all.transpose(0, 2); },
      [](const Tensor& all) { return all.slice({{}, {}, {8, 500}}); },
      [](const Tensor& all) { return all.slice({{1, 30, 3}, {2, 9}, {0, 99, 2}}).transpose(); },
      [](const Tensor& all) { return Tensor::wrap(all.buffer(), F32, {5, 7}, {-20, -1}, 4000); }};
  for (const auto& part : parts) {
    const Tensor on_gpu = background.to(kGpu);
    const Tensor on_cpu = background.cast(F32);
    const Checkpoint source = open(TensorMap{{"w", filled(part(on_cpu).shape()).cast(F16)}});
    source.load_into({{"w", part(on_cpu)}});
    source.load_into({{"w", part(on_gpu)}});
    expect_same({{"all", on_gpu}}, {{"all", on_cpu}});
  }
}

TEST_F(Cuda, CopiesBeginAfterTheCallersStream) {
  const TensorMap tensors{{"w", filled({1024, 1024})}};
  const TensorMap destinations{{"w", Tensor::empty(F32, {1024, 1024}, kGpu)}};
  {
    const QueuedZeros earlier(destinations.at("w"));
    open(tensors).load_into(destinations, {.device_stream = earlier.stream()});
  }
  expect_same(destinations, tensors);
}

TEST_F(Cuda, TakesMemoryFromTheCallersAllocator) {
  const TensorMap tensors = mixed();
  const Tensor arena = Tensor::empty(U8, {4 * kMebibyte}, kGpu);
  const auto only_large = [&](const TensorInfo& info, Device) {
    return info.name == "large" ? arena.buffer() : Buffer();
  };
  const TensorMap loaded = load(tensors, {.device = kGpu, .allocator = only_large});
  expect_same(loaded, tensors);
  EXPECT_EQ(loaded.at("large").data(), arena.data());
  expect_error(ErrorCode::InvalidArgument, {"\"large\"", "on cpu", "gave 4,194,304 on cuda:0"},
               [&] { load(tensors, {.allocator = only_large}); });
}

TEST_F(Cuda, SavesAndConvertsDeviceTensors) {
  const TensorMap on_cpu = mixed();
  const TensorMap on_gpu = load(on_cpu, {.device = kGpu});
  const auto with_views = [](TensorMap tensors) {
    tensors["turned"] = tensors.at("large").transpose();
    tensors["cut"] = tensors.at("large").slice({{5, 700, 3}, {9, 20}});
    tensors["half"] = tensors.at("small.9.weight").cast(F16);
    return tensors;
  };
  std::vector<std::byte> expected;
  std::vector<std::byte> found;
  save(expected, with_views(on_cpu));
  save(found, with_views(on_gpu));
  EXPECT_TRUE(found == expected);
  expect_same(load(Tensor::wrap(Buffer(found.data(), found.size()), U8, {std::ssize(found)})
                       .to(kGpu)
                       .buffer()),
              load(expected), {});

  const Tensor& large = on_gpu.at("large");
  expect_error(ErrorCode::InvalidArgument, {"cuda:0", "to({})"}, [&] { large.values<float>(); });
  expect_error(ErrorCode::InvalidArgument, {"cuda:0"}, [&] { large.span<float>(); });
  const QueuedZeros unfinished(large);
  EXPECT_TRUE(bytes_in(large.to({})) == std::string(large.bytes(), '\0'));
}

TEST_F(Cuda, BindsScopesAndModels) {
  const TensorMap tensors = mixed();
  const Scope root(open(tensors), {.device = kGpu});
  EXPECT_EQ(root.get("large").data(), root.get("large").data());
  expect_same({{"w", root.get("ids", {7})}}, {{"w", tensors.at("ids")}});
  EXPECT_EQ(root.get("ids", {7}, {.device = Device{}}).device(), Device{});

  models::Decoder on_cpu = models::load_decoder("examples/tiny-model");
  models::Decoder on_gpu = models::load_decoder("examples/tiny-model", {.device = kGpu});
  expect_same(on_gpu.tensors(), on_cpu.tensors());
  on_cpu.norm.add_one = on_gpu.norm.add_one = true;
  expect_same({{"w", on_gpu.norm.scale()}}, {{"w", on_cpu.norm.scale()}});
}

TEST_F(Cuda, RefusesAMissingDeviceAndTooLargeALoad) {
  expect_error(ErrorCode::Device, {"cuda:99", "no such device"},
               [] { load(mixed(), {.device = {DeviceKind::Cuda, 99}}); });
  const auto huge = std::make_shared<WatchedSource>(
      safetensors_file(
          R"({"w":{"dtype":"U8","shape":[4000000000000],"data_offsets":[0,4000000000000]}})"),
      8 + 77 + 4'000'000'000'000);
  expect_error(ErrorCode::OutOfMemory, {"watched", "4,000,000,000,000 bytes", "cuda:0", "free"},
               [&] { load(huge, {.device = kGpu}); });
}

TEST_F(Cuda, AFailedOrCancelledLoadHoldsNothing) {
  std::vector<std::byte> file;
  save(file, TensorMap{{"w", filled({3000, 1024})}});
  const auto source = std::make_shared<WatchedSource>(
      std::string(reinterpret_cast<const char*>(file.data()), file.size()));
  const Checkpoint checkpoint = open(source);
  const std::stop_source stop;
  expect_error(ErrorCode::Cancelled, {}, [&] {
    checkpoint.load({.device = kGpu,
                     .threads = 3,
                     .progress = [&](const Progress&) { stop.request_stop(); },
                     .stop = stop.get_token()});
  });
  source->before_read = [](std::uint64_t offset) {
    if (offset > 7 * kMebibyte) throw Error(ErrorCode::Io, "a bad sector");
  };
  expect_error(ErrorCode::Io, {"a bad sector"},
               [&] { checkpoint.load({.device = kGpu, .threads = 3}); });
}

TEST_F(StandIn, NoticesASourceThatIsReusedTooEarly) {
  const Tensor target = Tensor::empty(U8, {64}, kGpu);
  QueuedZeros(target).spoil();
  EXPECT_EQ(take_counts().faults, 1);
}

TEST_F(StandIn, FetchesAStridedTensorInFewCopies) {
  const Tensor on_cpu = filled({512, 2048});
  const Tensor on_gpu = on_cpu.to(kGpu);
  const auto views = [](const Tensor& all) {
    return TensorMap{{"turned", all.transpose()}, {"columns", all.slice({{}, {0, 100}})}};
  };
  EXPECT_EQ(take_counts().faults, 0);
  const TensorMap fetched = load(views(on_gpu));
  EXPECT_LT(take_counts().copies, 200) << "each of the 512 rows had a copy of its own";
  expect_same(fetched, views(on_cpu), {});
}

TEST_F(StandIn, ServesSeveralDevicesAtOnce) {
  const TensorMap tensors = mixed();
  const Checkpoint checkpoint = open(tensors);
  std::vector<std::jthread> threads;
  for (const Device device : {kGpu, kSecondGpu, kGpu}) {
    threads.emplace_back([&, device] {
      expect_same(checkpoint.load({.device = device, .threads = 2}), tensors, device);
    });
  }
  const TensorMap spread{{"small.0.weight", Tensor::empty(F32, {1, 64}, kSecondGpu)},
                         {"small.1.weight", Tensor::empty(F32, {2, 64})},
                         {"small.10.weight", Tensor::empty(F32, {11, 64}, kGpu)}};
  {
    const QueuedZeros earlier(spread.at("small.0.weight"));
    checkpoint.load_into(spread, {.device_stream = earlier.stream()});
  }
  for (const auto& [name, tensor] : spread) EXPECT_EQ(bytes_in(tensor), bytes_in(tensors.at(name)));
  expect_same({{"w", spread.at("small.0.weight").to(kGpu)}}, {{"w", tensors.at("small.0.weight")}});
}

TEST_F(StandIn, PinsAtMost512MebibytesHoweverManyThreadsAsk) {
  constexpr int kThreads = 300;
  const auto uploader = device::accelerator(kGpu)->uploader();
  std::atomic<int> holding = 0;
  {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        uploader->with_slab([&](device::Slab&) {
          ++holding;
          while (holding >= 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
        });
      });
    }
    while (holding < 256) std::this_thread::yield();
    std::this_thread::sleep_for(
        std::chrono::milliseconds(200));  // For any that should not get one.
    holding = -2 * kThreads;
  }
  const StandInCounts counts = take_counts();
  EXPECT_EQ(counts.most_pinned_bytes, 512 * kMebibyte);
  EXPECT_EQ(counts.faults, 0);
}

TEST_F(StandIn, EachDriverCallMayFail) {
  const TensorMap tensors{{"a", filled({600, 1024})}, {"b", filled({5})}};
  for (std::int64_t calls = 0;; ++calls) {
    fail_after(calls);
    try {
      const TensorMap back = load(load(tensors, {.device = kGpu, .threads = 2}));
      ASSERT_FALSE(fail_after(-1)) << "the failure of call " << calls << " was lost";
      expect_same(back, tensors, {});
      EXPECT_GT(calls, 15);
      return;
    } catch (const Error& error) {
      ASSERT_TRUE(fail_after(-1));
      EXPECT_EQ(error.code(), ErrorCode::Device) << error.what();
    }
  }
}

}  // namespace cuda_test
}  // namespace loadstone::test
