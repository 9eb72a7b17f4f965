#include "base/host.h"

#include <gtest/gtest.h>
#include <sched.h>

#include "base/bytes.h"
#include "support/temporary_folder.h"

namespace minke {
namespace {

class Host : public testing::Test {
 protected:
  Host() {
    tree_.write("proc/meminfo", "MemTotal:       16777216 kB\nMemFree: 1024 kB\nMemAvailable:    8388608 kB\n");
  }

  void join_version2(const std::string& group) {
    tree_.write("proc/self/cgroup", "0::" + group + "\n");
    tree_.write("proc/self/mountinfo",
                "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }

  void set(const std::string& file, const std::string& text) { tree_.write("sys/fs/cgroup/" + file, text + "\n"); }
  void set(const std::string& file, uint64_t amount) { set(file, std::to_string(amount)); }
  HostFacts facts() const { return read_host_facts(tree_.path()); }

  TemporaryFolder tree_;
};

TEST_F(Host, WithoutCgroupsHasWhatTheSystemHas) {
  const HostFacts host = facts();
  EXPECT_EQ(host.available_bytes(), 8 * kGiB);
  EXPECT_FALSE(host.cgroup_binds_memory());
  EXPECT_EQ(host.usable_cores(), host.cores);
}

TEST_F(Host, Version2TakesTheTightestAncestorAndCountsCacheAsFree) {
  join_version2("/pod/container");
  set("pod/container/memory.max", "max");
  set("pod/container/cpu.max", "400000 100000");
  set("pod/memory.max", 512 * kMiB);
  set("pod/memory.current", 300 * kMiB);
  set("pod/memory.stat", "anon 104857600\ninactive_file 104857600\nactive_file 104857600");
  set("pod/cpu.max", "150000 100000");
  set("cpu.max", "max 100000");

  const HostFacts host = facts();
  EXPECT_TRUE(host.cgroup_binds_memory());
  EXPECT_EQ(host.cgroup_memory->limit_bytes, 512 * kMiB);
  EXPECT_EQ(host.available_bytes(), 412 * kMiB);
  EXPECT_EQ(host.cpu_quota, 1.5);
}

TEST_F(Host, ALimitAboveWhatTheSystemHasDoesNotBind) {
  join_version2("/");
  set("memory.max", 64 * kGiB);
  EXPECT_EQ(facts().available_bytes(), 8 * kGiB);
  set("memory.high", 2 * kGiB);
  EXPECT_EQ(facts().available_bytes(), 2 * kGiB);
}

TEST_F(Host, Version1IsFoundUnderAContainersOwnMountRoot) {
  tree_.write("proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/\n");
  tree_.write("proc/self/mountinfo",
              "39 36 0:35 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
              "40 36 0:36 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
              "41 36 0:37 /docker/abc /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n");
  set("memory/memory.limit_in_bytes", "9223372036854771712");
  set("cpu,cpuacct/cpu.cfs_quota_us", "-1");
  set("cpu,cpuacct/cpu.cfs_period_us", 100000);
  EXPECT_FALSE(facts().cgroup_memory);
  EXPECT_FALSE(facts().cpu_quota);

  set("memory/memory.limit_in_bytes", kGiB);
  set("memory/memory.usage_in_bytes", 256 * kMiB);
  set("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 134217728");
  set("cpu,cpuacct/cpu.cfs_quota_us", 50000);
  EXPECT_EQ(facts().available_bytes(), 896 * kMiB);
  EXPECT_EQ(facts().cpu_quota, 0.5);
}

TEST_F(Host, CoresFollowTheAffinityMask) {
  cpu_set_t before;
  cpu_set_t one;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(facts().cores, 1);
  ASSERT_EQ(sched_setaffinity(0, sizeof before, &before), 0);
}

TEST(UsableCores, AreWholeAndWithinTheQuota) {
  EXPECT_EQ((HostFacts{.cores = 16, .cpu_quota = 2.5}.usable_cores()), 2);
  EXPECT_EQ((HostFacts{.cores = 16, .cpu_quota = 0.2}.usable_cores()), 1);
  EXPECT_EQ((HostFacts{.cores = 4, .cpu_quota = 64}.usable_cores()), 4);
}

}  // namespace
}  // namespace minke
