#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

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

  int usable_cores() const;
  bool cgroup_binds_memory() const;
  uint64_t available_bytes() const;
};

// Limits are read from the proc and cgroup files under `root`; cores always come from the running system.
HostFacts read_host_facts(const std::filesystem::path& root = "/");

}  // namespace minke
