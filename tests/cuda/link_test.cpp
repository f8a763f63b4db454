// The link has work for as long as a delivery lasts, and waiting for it costs no core.

#include <algorithm>
#include <array>
#include <functional>
#include <thread>

#include "cuda/support.h"

namespace loadstone::test::cuda_test {

/// A slab takes 10 ms.
constexpr StandInMachine kSlowLink{.link_rate = 200e6};

/// Six tensors, each too large for the read-ahead that the cpu gets.
TensorMap large_tensors() {
  const Tensor large = filled({34 * 256, 1024});
  return {{"a", large}, {"b", large}, {"c", large}, {"d", large}, {"e", large}, {"f", large}};
}

/// Whether the link has work between the six tensors. A delivery that waits for each leaves it idle
/// at any rate, and a busy host only at a high one, so ever slower links are tried.
bool keeps_link_busy(const std::function<StandInCounts(StandInMachine)>& deliver) {
  return std::ranges::any_of(std::array{200e6, 25e6, 3e6}, [&](double rate) {
    return deliver({.link_rate = rate}).link_gaps < 5;
  });
}

TEST_F(StandIn, NoticesALinkThatIdles) {
  const Tensor tensor = filled({256, 1024});
  set_machine(kSlowLink);
  for (int i = 0; i < 6; ++i) tensor.to(kGpu);
  EXPECT_EQ(faultless_counts().link_gaps, 5);
}

TEST_F(StandIn, CopiesBeginBeforeTheLastTensorIsAllocated) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  std::uint64_t sent = 0;
  const auto allocator = [&](const TensorInfo& info, Device) {
    while (info.name == "f" && sent == 0 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
      sent = faultless_counts().link_bytes;
    }
    return Buffer();
  };
  const TensorMap tensors = large_tensors();
  expect_same(load(tensors, {.device = kGpu, .threads = 2, .allocator = allocator}), tensors);
  EXPECT_GT(sent, 0);
}

TEST_F(StandIn, ALoadKeepsTheLinkBusyAndNoThreadSpins) {
  const TensorMap tensors = large_tensors();
  EXPECT_TRUE(keeps_link_busy([&](StandInMachine machine) {
    set_machine(machine);
    const TensorMap loaded = load(tensors, {.device = kGpu, .threads = 3});
    const StandInCounts counts = faultless_counts();
    EXPECT_EQ(counts.spins, 0);
    set_machine({});
    expect_same(loaded, tensors);
    faultless_counts();
    return counts;
  }));
}

TEST_F(StandIn, AStreamReadsAheadPastLargeTensors) {
  const TensorMap tensors = large_tensors();
  EXPECT_TRUE(keeps_link_busy([&](StandInMachine machine) {
    set_machine(machine);
    int count = 0;
    for (const NamedTensor& item : open(tensors).stream({.device = kGpu, .threads = 3})) {
      count += item.tensor.device() == kGpu ? 1 : 0;
    }
    EXPECT_EQ(count, 6);
    return faultless_counts();
  }));
}

TEST_F(StandIn, AStreamLeavesScarceMemoryToItsCaller) {
  const TensorMap tensors = large_tensors();
  const auto allocated_for_the_first = [&](std::uint64_t memory_limit) {
    open(tensors).stream({.device = kGpu, .memory_limit = memory_limit}).next();
    return faultless_counts().allocations;
  };
  EXPECT_GT(allocated_for_the_first(0), 1);
  EXPECT_EQ(allocated_for_the_first(60 * kMebibyte), 1);
  set_machine({.free_bytes_hidden = 400 * kMebibyte});
  EXPECT_EQ(allocated_for_the_first(0), 1);
}

TEST_F(StandIn, SavingWaitsForTheDeviceOnceAndCopiesIntoSlabs) {
  const TensorMap on_cpu{
      {"a", filled({1500, 1024})}, {"b", filled({256, 1024})}, {"c", filled({1024, 1024})}};
  const TensorMap on_gpu = load(on_cpu, {.device = kGpu});
  faultless_counts();
  save(folder / "m.safetensors", on_gpu, {.sync = false, .threads = 3});
  const StandInCounts counts = faultless_counts();
  EXPECT_EQ(counts.context_waits, 1);
  EXPECT_EQ(counts.pageable_bytes, 0);
  EXPECT_EQ(counts.spins, 0);
  expect_same(load(folder / "m.safetensors"), on_cpu, {});
}

}  // namespace loadstone::test::cuda_test
