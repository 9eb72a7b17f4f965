#include <gmock/gmock.h>

#include "base/bytes.h"
#include "doctor/device_checks.h"
#include "doctor/host_checks.h"
#include "doctor/host_json.h"
#include "doctor/report.h"
#include "doctor/storage.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace minke::doctor {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// A sound host with two sockets.
class Doctor : public testing::Test {
 protected:
  Doctor() {
    set("proc/cpuinfo", "model name\t: Big Xeon\nflags\t\t: avx2 amx_int8");
    set("proc/meminfo", "MemAvailable: 1 kB\nSwapTotal: 8388608 kB\nSwapFree: 8388000 kB");
    set("proc/self/limits", "Max open files  1024  4096  files\nMax locked memory  8388608  unlimited  bytes");
    set("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never");
    set("sys/devices/system/node/online", "0-1");
    add_node(0, "0-51", 512);
    add_node(1, "52-103", 512);
  }

  void set(const std::string& file, const std::string& text) { tree_.write(file, text + "\n"); }

  void add_node(int index, const std::string& cpus, uint64_t gibibytes) {
    const std::string folder = fmt::format("sys/devices/system/node/node{}/", index);
    set(folder + "cpulist", cpus);
    set(folder + "meminfo", fmt::format("Node {} MemTotal: {} kB", index, gibibytes * kMiB));
  }

  void add_device(const std::string& slot, const std::string& vendor, const std::string& kind,
                  const std::string& driver) {
    const std::string folder = "sys/bus/pci/devices/0000:" + slot + "/";
    set(folder + "vendor", vendor);
    set(folder + "class", kind);
    if (!driver.empty()) set(folder + "driver/module/version", driver);
    host_.gpus = list_gpus(tree_.path());
  }

  void add_rdma(const std::string& state) {
    set("sys/class/infiniband/mlx5_0/ports/1/state", state);
    set("dev/infiniband/uverbs0", "");
  }

  // What is not Ok, as the terminal shows it.
  std::string complaints() const {
    std::vector<Finding> findings = check_host(host_, tree_.path());
    for (const Finding& finding : check_devices(host_.gpus, tree_.path())) findings.push_back(finding);
    std::erase_if(findings, [](const Finding& finding) { return finding.verdict == Verdict::Ok; });
    for (const Finding& finding : findings) EXPECT_THAT(finding.fix, Not(IsEmpty())) << finding.message;
    return findings_text(findings);
  }

  HostFacts read_back(const std::string& json) {
    set("host.json", json);
    return read_host_facts_file(tree_.path() / "host.json");
  }

  TemporaryFolder tree_;
  HostFacts host_{.cores = 104,
                  .system_available_bytes = 900 * kGiB,
                  .nodes = {{0, 52}, {1, 52}},
                  .instruction_sets = {"amx", "avx2", "portable"},
                  .memory_bandwidth = 400e9};
};

TEST_F(Doctor, ASoundHostDrawsNoComplaint) { EXPECT_EQ(complaints(), ""); }

TEST_F(Doctor, NoticesWhatSlowsTheCpus) {
  host_.instruction_sets = {"avx2"};
  host_.cpu_quota = 8;
  host_.cgroup_memory = {64 * kGiB, 60 * kGiB};
  host_.memory_bandwidth = 4e9;
  set("sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]");
  set("proc/meminfo", "SwapTotal: 8388608 kB\nSwapFree: 4194304 kB");
  EXPECT_THAT(complaints(), AllOf(HasSubstr("not grant its AMX"), HasSubstr("8 of the 104"),
                                  HasSubstr("limit of 64.0 GiB"), HasSubstr("huge pages are off"),
                                  HasSubstr("4.0 GiB of 8.0 GiB of swap"), HasSubstr("under 1 GB/s")));
}

TEST_F(Doctor, NoticesIdleHugePages) {
  set("proc/meminfo", "HugePages_Free: 2048\nHugepagesize: 2048 kB");
  EXPECT_THAT(complaints(), HasSubstr("4.0 GiB lies idle"));
}

TEST_F(Doctor, NoticesLopsidedNodes) {
  add_node(2, "", 128);
  add_node(3, "104-111", 0);
  add_node(4, "112-119", 64);
  EXPECT_THAT(complaints(), AllOf(HasSubstr("Node 2 is only memory"), HasSubstr("--kt-threadpool-count 2."),
                                  HasSubstr("Node 3 has CPUs but no memory"), HasSubstr("may not run on node 4")));
}

TEST_F(Doctor, TellsGpusFromTheirMakersOtherDevices) {
  add_device("01:00.0", "0x10de", "0x030200", "570.86");
  add_device("01:00.1", "0x10de", "0x040300", "1");
  add_device("02:00.0", "0x19e5", "0x120000", "");
  add_device("03:00.0", "0x19e5", "0x020000", "1");
  EXPECT_EQ(host_.gpus.size(), 2);
  EXPECT_THAT(complaints(), AllOf(HasSubstr("570.86 cannot run"), HasSubstr("Ascend device has no driver")));
}

TEST_F(Doctor, RdmaNeedsAnActivePortLockedMemoryAndThePeerModule) {
  add_device("01:00.0", "0x10de", "0x030200", "580.1");
  EXPECT_EQ(complaints(), "");
  add_rdma("1: DOWN");
  EXPECT_THAT(complaints(), AllOf(HasSubstr("mlx5_0 port 1 is not active"), HasSubstr("modprobe nvidia_peermem"),
                                  HasSubstr("limited to 8.0 MiB")));
  add_rdma("4: ACTIVE");
  set("sys/module/nvidia_peermem/refcnt", "0");
  set("proc/self/limits", "Max locked memory  unlimited  unlimited  bytes\nMax address space  5  5  bytes");
  EXPECT_EQ(complaints(), "");
}

TEST_F(Doctor, MooreThreadsNeedsItsModuleAndMellanoxsVendorId) {
  const std::string parameter = "sys/module/mtgpu/parameters/tp_pci_vender_id";
  set(parameter, "0");
  EXPECT_THAT(complaints(),
              AllOf(HasSubstr("modprobe mt_peermem"), HasSubstr("is 0, not 0x15B3"), HasSubstr("mtgpu.conf")));
  set("sys/module/mt_peermem/refcnt", "0");
  for (const char* spelling : {"0x15B3", "15b3", "5555"}) {
    set(parameter, spelling);
    EXPECT_EQ(complaints(), "");
  }
}

TEST_F(Doctor, SlowStorageIsAWarning) {
  EXPECT_EQ(judge_storage("/models", 3e6).verdict, Verdict::Warning);
  EXPECT_THAT(judge_storage("/models", 1e9).message, HasSubstr("1000 MB/s, or 100 GB in 1.7 min"));
  EXPECT_THAT(check_storage(tree_.path() / "absent").message, HasSubstr("could not be measured"));
}

TEST_F(Doctor, FactsSurviveJson) {
  host_.cpu_quota = 2.5;
  host_.cgroup_memory = {64 * kGiB, 60 * kGiB + 1};
  host_.gpus = {{"NVIDIA", "L20", "570.86", 46068 * kMiB}};
  const std::string json = findings_json(host_, {});
  const HostFacts read = read_back("\xef\xbb\xbf" + json);
  EXPECT_TRUE(read.elsewhere);
  EXPECT_EQ(read.available_bytes(), host_.available_bytes());
  EXPECT_EQ(read.nodes, host_.nodes);
  EXPECT_EQ(findings_json(read, {}), json);
}

TEST_F(Doctor, BadFactsAreRefusedByKey) {
  const auto refusal = [&](std::string_view change) {
    return refusal_of([&] {
      read_back(fmt::format(R"({{"cores": 8.0, "system_available_bytes": 6.4e10, "instruction_sets": ["avx2"], {}}})",
                            change));
    });
  };
  EXPECT_EQ(refusal(R"("unknown": 1)"), "(accepted)");
  for (const std::string_view change :
       {R"("cores": 0)", R"("cores": 1e9)", R"("system_available_bytes": "64G")", R"("system_available_bytes": null)",
        R"("instruction_sets": ["neon"])", R"("nodes": [{"index": 0, "cores": 0}])", R"("gpus": 2)",
        R"("memory_bandwidth": 400)", R"("cpu_quota": -1)"}) {
    EXPECT_THAT(refusal(change),
                AllOf(HasSubstr(change.substr(1, change.find('"', 1) - 1)), HasSubstr("doctor --json")));
  }
}

}  // namespace
}  // namespace minke::doctor
