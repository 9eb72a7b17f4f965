#include "base/host.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/file.h"
#include "base/split.h"
#include "base/system_files.h"

namespace minke {
namespace {

namespace fs = std::filesystem;

// The folders of this process's cgroup and its visible ancestors in one hierarchy. Version 2 has no controller name.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  const std::string memberships = system_text(root / "proc/self/cgroup");
  fs::path group;
  for (const std::string_view line : split_any(memberships, "\n")) {  // id:controllers:path
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    const std::string_view controllers = line.substr(first, second - first);
    if (controllers == controller || list_contains(controllers, controller, ",")) group = line.substr(second + 1);
  }

  const std::string mounts = system_text(root / "proc/self/mountinfo");
  for (const std::string_view line :
       split_any(mounts, "\n")) {  // id parent device root point ... - type source options
    const auto fields = split_any(line, " ");
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !list_contains(fields.back(), controller, ",")) {
      continue;
    }
    std::vector<fs::path> folders{root / fs::path(fields[4]).relative_path()};
    for (const fs::path& part : group.lexically_relative(fields[3])) {
      if (part == "." || part == "..") break;
      folders.push_back(folders.back() / part);
    }
    return folders;
  }
  return {};
}

std::optional<CgroupMemory> tightest_memory_limit(const fs::path& root) {
  // Version 1 shows the lack of a limit as a number near 2^63.
  constexpr uint64_t kUnlimited = uint64_t{1} << 62;
  std::optional<CgroupMemory> tightest;
  const auto consider = [&](const fs::path& folder, const char* limit_file, const char* usage_file,
                            const std::string& prefix) {
    const uint64_t limit = amount_in(folder / limit_file).value_or(kUnlimited);
    if (limit >= kUnlimited) return;
    const std::string stat = system_text(folder / "memory.stat");
    const uint64_t usage = amount_in(folder / usage_file).value_or(0);
    const uint64_t cache = amount_after(stat, prefix + "active_file") + amount_after(stat, prefix + "inactive_file");
    const uint64_t available = limit - std::min(limit, usage - std::min(usage, cache));
    if (!tightest || available < tightest->available_bytes) tightest = {limit, available};
  };
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    consider(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  for (const fs::path& folder : cgroup_folders(root, "")) {
    consider(folder, "memory.max", "memory.current", "");
    // Past this one a process is not killed, but throttled until it is of no use.
    consider(folder, "memory.high", "memory.current", "");
  }
  return tightest;
}

std::optional<double> tightest_cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  const auto consider = [&](std::optional<uint64_t> quota, std::optional<uint64_t> period) {
    if (!quota || period.value_or(0) == 0) return;
    const double cpus = static_cast<double>(*quota) / static_cast<double>(*period);
    tightest = std::min(cpus, tightest.value_or(cpus));
  };
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    consider(amount_in(folder / "cpu.cfs_quota_us"), amount_in(folder / "cpu.cfs_period_us"));
  }
  for (const fs::path& folder : cgroup_folders(root, "")) {
    consider(amount_in(folder / "cpu.max", 0), amount_in(folder / "cpu.max", 1));
  }
  return tightest;
}

}  // namespace

// Rounded down, because workers that wait for each other all stall when one of them is throttled.
int HostFacts::usable_cores() const { return std::clamp(static_cast<int>(cpu_quota.value_or(cores)), 1, cores); }

bool HostFacts::cgroup_binds_memory() const {
  return cgroup_memory && cgroup_memory->available_bytes < system_available_bytes;
}

uint64_t HostFacts::available_bytes() const {
  return cgroup_binds_memory() ? cgroup_memory->available_bytes : system_available_bytes;
}

HostFacts read_host_facts(const fs::path& root) {
  std::vector<NumaNode> nodes = usable_numa_nodes();
  int cores = 0;
  for (const NumaNode& node : nodes) cores += node.cores;
  return {.cores = cores,
          .cpu_quota = tightest_cpu_quota(root),
          .system_available_bytes = amount_after(read_file(root / "proc/meminfo"), "MemAvailable:") * kKiB,
          .cgroup_memory = tightest_memory_limit(root),
          .nodes = std::move(nodes),
          .gpus = list_gpus(root)};
}

}  // namespace minke
