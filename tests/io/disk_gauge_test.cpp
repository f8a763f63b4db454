#include "io/disk_gauge.h"

#include <gtest/gtest.h>

#include <chrono>

namespace loadstone::test {
namespace disk_gauge_test {

using io::DiskRoute;

/// A load whose every megabyte costs half a millisecond of processor time through the cache.
class Load {
 public:
  explicit Load(unsigned cpus) : gauge_(cpus) {}

  DiskRoute after(int megabytes, int megabytes_a_second) {
    for (int i = 0; i < megabytes; ++i) {
      const auto start = now_;
      now_ += std::chrono::microseconds(1'000'000 / megabytes_a_second);
      const bool is_direct = gauge_.route() == DiskRoute::Direct;
      gauge_.record(
          {1'000'000, is_direct, std::chrono::microseconds(is_direct ? 1 : 500), start, now_});
    }
    return gauge_.route();
  }

 private:
  io::DiskGauge gauge_;
  std::chrono::steady_clock::time_point now_;
};

TEST(DiskGauge, ASlowDiskEndsTheTrialInTheCache) {
  Load load(2);
  EXPECT_EQ(load.after(20, 500), DiskRoute::Trial);
  EXPECT_EQ(load.after(100, 500), DiskRoute::Cache);
}

TEST(DiskGauge, AFastDiskStaysDirectThoughThatCostsLittle) {
  Load load(2);
  EXPECT_EQ(load.after(2, 3000), DiskRoute::Trial);
  EXPECT_EQ(load.after(20, 3000), DiskRoute::Direct);
  EXPECT_EQ(load.after(1000, 3000), DiskRoute::Direct);
}

TEST(DiskGauge, MoreCoresFillTheCacheFromAFasterDisk) {
  EXPECT_EQ(Load(64).after(200, 3000), DiskRoute::Cache);
  EXPECT_EQ(Load(64).after(200, 7000), DiskRoute::Direct);
}

TEST(DiskGauge, ItFollowsADiskThatChanges) {
  Load throttled(2);
  EXPECT_EQ(throttled.after(100, 3000), DiskRoute::Direct);
  EXPECT_EQ(throttled.after(20, 100), DiskRoute::Cache);
  Load stalled(2);
  EXPECT_EQ(stalled.after(100, 1000), DiskRoute::Cache);
  EXPECT_EQ(stalled.after(200, 3000), DiskRoute::Direct);
}

}  // namespace disk_gauge_test
}  // namespace loadstone::test
