// What a load takes of the device's memory, and of the host's pinned memory.

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <set>
#include <thread>

#include "cuda/support.h"

namespace loadstone::test::cuda_test {

TensorMap copies_of(const Tensor& tensor, int count) {
  TensorMap tensors;
  for (int i = 0; i < count; ++i) tensors[fmt::format("experts.{:03}", i)] = tensor;
  return tensors;
}

std::uint64_t free_bytes() { return device::accelerator(kGpu)->free_bytes(); }

TEST_F(Cuda, TheDriverRoundsAnAllocationUpToTwoMebibytes) {
  const std::uint64_t before = free_bytes();
  std::vector<Buffer> buffers(64);
  for (Buffer& buffer : buffers) buffer = device::accelerator(kGpu)->allocate(3 * kMebibyte);
  EXPECT_NEAR(static_cast<double>(before - free_bytes()), 64 * 4 * kMebibyte, 8 * kMebibyte);
}

TEST_F(Cuda, TensorsOfAnySizeTakeLittleMoreThanTheirBytes) {
  filled({1024, 1024}).to(kGpu);  // The driver's own memory for slabs and streams comes first.
  for (const std::int64_t kibibytes : {700, 1100, 1536, 3072, 4200, 5632}) {
    const Tensor expert = filled({kibibytes, 256});
    const int count = static_cast<int>(160 * kMebibyte / expert.bytes());
    const std::uint64_t before = free_bytes();
    const TensorMap loaded = load(copies_of(expert, count), {.device = kGpu, .threads = 2});
    EXPECT_LT(before - free_bytes(), count * expert.bytes() * 106 / 100) << kibibytes << " KiB";
    EXPECT_TRUE(bytes_in(loaded.rbegin()->second) == bytes_in(expert));
    for (const auto& [name, tensor] : loaded) EXPECT_EQ(address_of(tensor.data()) % 256, 0);
  }
}

TEST_F(StandIn, AKeptTensorHoldsOnlyItsOwnBlock) {
  TensorMap tensors = copies_of(filled({768, 1024}), 40);
  tensors["experts.020.norm"] = filled({1024});
  TensorMap loaded = load(tensors, {.device = kGpu});
  EXPECT_LE(faultless_counts().allocations, 22);

  const std::uint64_t before = memory().active;
  const Tensor norm = loaded.at("experts.020.norm");
  std::optional<Tensor> expert = loaded.at("experts.020");
  loaded.clear();
  EXPECT_EQ(before - memory().active, 39 * expert->bytes());
  EXPECT_LE(faultless_counts().device_bytes, expert->bytes() + 4 * kMebibyte);
  expert.reset();
  EXPECT_EQ(faultless_counts().device_bytes, norm.bytes());
}

TEST_F(StandIn, ALimitOverridesTheDriversFigureOfFreeMemory) {
  const TensorMap tensors = copies_of(filled({4096, 1024}), 5);
  set_machine({.free_bytes_hidden = 500 * kMebibyte});
  expect_error(ErrorCode::OutOfMemory, {"83,886,080 bytes", "12,582,912 are free", "memory_limit"},
               [&] { load(tensors, {.device = kGpu}); });
  expect_error(ErrorCode::OutOfMemory, {"83,886,080 bytes", "memory_limit is 80,000,000"},
               [&] { load(tensors, {.device = kGpu, .memory_limit = 80'000'000}); });
  EXPECT_EQ(faultless_counts().allocations, 0);
  expect_same(load(tensors, {.device = kGpu, .memory_limit = 90'000'000}), tensors);
}

TEST_F(StandIn, ADeviceInTheHostsMemoryMayTakeThePageCache) {
  const Device integrated{DeviceKind::Cuda, kStandInIntegratedDevice};
  const TensorMap tensors = copies_of(filled({4096, 1024}), 5);
  set_machine({.free_bytes_hidden = 500 * kMebibyte});
  expect_same(load(tensors, {.device = integrated}), tensors, integrated);
}

TEST_F(Cuda, SlabsServeOneDeliveryAfterAnother) {
  const auto mark_of_next_slab = [](std::byte new_mark) {
    std::byte old_mark{};
    device::accelerator(kGpu)->uploader()->with_slab(
        [&](device::Slab& slab) { old_mark = std::exchange(*slab.bytes(), new_mark); });
    return old_mark;
  };
  for (int i = 0; i < 256; ++i) mark_of_next_slab(std::byte{42});
  EXPECT_EQ(mark_of_next_slab({}), std::byte{42});
}

TEST_F(StandIn, PinsInFewCallsAndOnlyOnce) {
  const TensorMap tensors{{"a", filled({6000, 2048})}, {"b", filled({3000, 2048})}};
  expect_same(load(tensors, {.device = kGpu, .threads = 4}), tensors);
  const StandInCounts first = faultless_counts();
  EXPECT_GT(first.pinned_bytes, 8 * kMebibyte) << "copies did not overlap with reads";
  EXPECT_LE(first.pinned_bytes, 48 * kMebibyte) << "slabs were not reused";
  EXPECT_LE(first.pins, 3);

  expect_same(load(tensors, {.device = kGpu, .threads = 1}), tensors);
  EXPECT_EQ(faultless_counts().pins, 0);
}

TEST_F(StandIn, PinsTheDriversMemoryWhereItCannotPinItsOwn) {
  set_machine({.refuses_host_register = true});
  const TensorMap tensors = mixed();
  expect_same(load(load(tensors, {.device = kGpu})), tensors, {});
  EXPECT_GT(faultless_counts().pinned_bytes, 0);
}

TEST_F(StandIn, PinsAnewAfterTheContextHasBeenReset) {
  const TensorMap tensors{{"w", filled({1024, 1024}).cast(BF16)}};
  for (int round = 0; round < 2; ++round) {
    expect_same(load(tensors, {.dtype = F32, .device = kGpu}), load(tensors, {.dtype = F32}));
    EXPECT_GT(faultless_counts().pins, 0);
    reset_context(kGpu.index);
  }
}

TEST_F(StandIn, SlabsPreferTheDevicesNumaNode) {
  constexpr int kPolicyOfAddress = 2;  // MPOL_F_ADDR
  constexpr int kPreferred = 1;        // MPOL_PREFERRED
  const auto policy_on = [](int index) {
    int policy = -1;
    device::accelerator({DeviceKind::Cuda, index})->uploader()->with_slab([&](device::Slab& slab) {
      syscall(SYS_get_mempolicy, &policy, nullptr, 0, slab.bytes(), kPolicyOfAddress);
    });
    return policy;
  };
  if (policy_on(0) == -1) GTEST_SKIP() << "this system has no NUMA policies, or forbids them";
  EXPECT_NE(policy_on(0), kPreferred);
  EXPECT_EQ(policy_on(kStandInIntegratedDevice), kPreferred);
}

TEST_F(StandIn, PinsAtMost128MebibytesHoweverManyThreadsAsk) {
  constexpr int kSlabs = 64;
  const Tensor on_cpu = filled({1024, 256});
  const Tensor on_gpu = on_cpu.to(kGpu);
  const auto uploader = device::accelerator(kGpu)->uploader();
  std::atomic<int> holding = 0;
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  {
    std::vector<std::jthread> threads(2 * kSlabs);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&, released] {
        uploader->with_slab([&](device::Slab&) {
          ++holding;
          released.wait();
        });
      });
    }
    while (holding < kSlabs) std::this_thread::yield();
    EXPECT_TRUE(bytes_in(on_gpu.to({})) == bytes_in(on_cpu)) << "a download needs no slab";
    release.set_value();
  }
  EXPECT_EQ(faultless_counts().pinned_bytes, kSlabs * device::kSlabBytes);
}

}  // namespace loadstone::test::cuda_test
