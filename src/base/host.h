#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/gpus.h"
#include "base/numa.h"

namespace minke {

struct CgroupMemory {
  uint64_t limit_bytes = 0;
  uint64_t available_bytes = 0;  // the limit less what is in use and cannot be reclaimed
};

// What this process may use, as plain data.
struct HostFacts {
  int cores = 1;                              // physical ones that the affinity mask allows
  std::optional<double> cpu_quota;            // in CPUs, from the tightest cgroup
  uint64_t system_available_bytes = 0;        // MemAvailable
  std::optional<CgroupMemory> cgroup_memory;  // of the cgroup with the least room
  std::vector<NumaNode> nodes;
  std::vector<Gpu> gpus;

  // Only `minke doctor` finds these two.
  std::vector<std::string> instruction_sets;  // as --cpu-isa names them
  std::optional<double> memory_bandwidth;     // bytes per second that the usable cores read together

  bool elsewhere = false;  // the facts came from a file, so this machine's CPU and disks tell nothing

  int usable_cores() const;
  bool cgroup_binds_memory() const;
  uint64_t available_bytes() const;
};

// Limits and GPUs are read from the proc and sys files under `root`; cores always come from the running system.
HostFacts read_host_facts(const std::filesystem::path& root = "/");

}  // namespace minke
