#include "io/system/linux/control_groups.h"

#include <sched.h>

#include <map>

#include "io/system/system.h"
#include "support/files.h"

namespace loadstone::test {
namespace machine_test {

/// A folder that stands for `/`, on a machine with 1,024,000 bytes available and no swap.
class Machine : public ::testing::Test {
 protected:
  Machine() { set_swap(0); }

  void set_swap(int kib) const {
    write_file(root_ / "proc/meminfo",
               "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    1000 kB\nSwapTotal: 900 kB\n"
               "SwapFree: " +
                   std::to_string(kib) + " kB\n");
  }
  void join(const std::string& groups) const { write_file(root_ / "proc/self/cgroup", groups); }
  void set(const std::string& group, const std::map<std::string, std::string>& files) const {
    for (const auto& [name, text] : files) {
      write_file(root_ / "sys/fs/cgroup" / group / name, text + "\n");
    }
  }

  std::optional<std::uint64_t> memory() const {
    return io::system::available_memory_under(root_.path());
  }
  std::optional<unsigned> cpus() const { return io::system::cpu_quota_under(root_.path()); }

  TempFolder root_;
};

TEST_F(Machine, WithoutControlGroupsHasItsMemoryAndSwap) {
  EXPECT_EQ(memory(), 1'024'000);
  EXPECT_EQ(cpus(), std::nullopt);
  set_swap(500);
  EXPECT_EQ(memory(), 1'536'000);
  write_file(root_ / "proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\n");
  EXPECT_EQ(memory(), std::nullopt);
}

TEST_F(Machine, Version2TakesTheTightestAncestorAndCountsCacheAsFree) {
  join("0::/pod/job\n");
  set("pod/job", {{"memory.max", "max"}, {"memory.current", "100"}, {"cpu.max", "max 100000"}});
  EXPECT_EQ(memory(), 1'024'000);
  EXPECT_EQ(cpus(), std::nullopt);

  set("pod", {{"memory.max", "5000"},
              {"memory.current", "4000"},
              {"memory.stat", "anon 3000\ninactive_file 300\nactive_file 20"},
              {"cpu.max", "250000 100000"}});
  EXPECT_EQ(memory(), 1320);
  EXPECT_EQ(cpus(), 3);

  set("pod/job", {{"memory.max", "600"}, {"cpu.max", "10000 100000"}});
  EXPECT_EQ(memory(), 500);
  EXPECT_EQ(cpus(), 1);

  set("pod/job", {{"memory.current", "700"}});
  EXPECT_EQ(memory(), 0);
}

TEST_F(Machine, Version2AddsTheSwapThatTheGroupMayStillUse) {
  join("0::/\n");
  set_swap(2);
  set("", {{"memory.max", "5000"}, {"memory.current", "4000"}, {"memory.swap.max", "max"}});
  EXPECT_EQ(memory(), 1000 + 2048);
  set("", {{"memory.swap.max", "0"}});
  EXPECT_EQ(memory(), 1000);
  set("", {{"memory.swap.max", "500"}, {"memory.swap.current", "400"}});
  EXPECT_EQ(memory(), 1100);
}

TEST_F(Machine, Version1HasATreeForEachController) {
  join("5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/job\n1:name=systemd:/other\n0::/other\n");
  set("cpu/other", {{"cpu.cfs_quota_us", "100000"}, {"cpu.cfs_period_us", "100000"}});
  set("cpu/job", {{"cpu.cfs_quota_us", "-1"}, {"cpu.cfs_period_us", "100000"}});
  set("memory/job",
      {{"memory.limit_in_bytes", "9223372036854771712"}, {"memory.usage_in_bytes", "4000"}});
  EXPECT_EQ(memory(), 1'024'000);
  EXPECT_EQ(cpus(), std::nullopt);

  set("cpu/job", {{"cpu.cfs_quota_us", "400000"}});
  set("memory/job",
      {{"memory.limit_in_bytes", "5000"},
       {"memory.stat", "active_file 1\ntotal_inactive_file 300\ntotal_active_file 20"}});
  EXPECT_EQ(memory(), 1320);
  EXPECT_EQ(cpus(), 4);
}

TEST_F(Machine, AContainerSeesItsOwnGroupAtTheRoot) {
  join("3:memory:/docker/abc\n");
  set("memory", {{"memory.limit_in_bytes", "5000"}, {"memory.usage_in_bytes", "4000"}});
  EXPECT_EQ(memory(), 1000);
}

TEST(UsableCpus, FollowTheAffinityMask) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  if (io::system::usable_cpus() == 1) GTEST_SKIP() << "this process has only one CPU to begin with";
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(io::system::usable_cpus(), 1);
  ASSERT_EQ(sched_setaffinity(0, sizeof before, &before), 0);
}

}  // namespace machine_test
}  // namespace loadstone::test
