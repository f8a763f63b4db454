#include "io/disk_gauge.h"

#include <gtest/gtest.h>

#include <chrono>

namespace loadstone::test {
namespace disk_gauge_test {

using io::DiskRoute;

/// A load whose every megabyte costs the same processor time through the cache.
class Load {
 public:
  explicit Load(unsigned cpus, int microseconds_a_megabyte = 500)
      : gauge_(cpus), microseconds_a_megabyte_(microseconds_a_megabyte) {}

  DiskRoute after(int megabytes, int megabytes_a_second) {
    for (int i = 0; i < megabytes; ++i) {
      const bool is_direct = gauge_.route() == DiskRoute::Direct;
      const io::system::ThreadTimes start = now_;
      now_.wall += std::chrono::microseconds(1'000'000 / megabytes_a_second);
      now_.cpu += std::chrono::microseconds(is_direct ? 1 : microseconds_a_megabyte_);
      gauge_.record({1'000'000, is_direct, start, now_});
    }
    return gauge_.route();
  }

 private:
  io::DiskGauge gauge_;
  int microseconds_a_megabyte_;
  io::system::ThreadTimes now_;
};

TEST(DiskGauge, ASlowDiskEndsTheTrialInTheCache) {
  Load load(2);
  EXPECT_EQ(load.after(20, 500), DiskRoute::Trial);
  EXPECT_EQ(load.after(100, 500), DiskRoute::Cache);
}

TEST(DiskGauge, ASlowDiskFillsTheCacheHoweverBusyTheCoresAre) {
  EXPECT_EQ(Load(2, 3000).after(100, 500), DiskRoute::Cache);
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
