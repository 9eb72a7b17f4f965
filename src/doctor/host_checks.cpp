#include "doctor/host_checks.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/bytes.h"
#include "base/split.h"
#include "base/system_files.h"

namespace minke::doctor {
namespace {

namespace fs = std::filesystem;
using enum Verdict;

// The value of the first "key : value" line of /proc/cpuinfo.
std::string_view cpu_field(std::string_view cpuinfo, std::string_view key) {
  for (const std::string_view line : split_any(cpuinfo, "\n")) {
    if (line.starts_with(key) && line.contains(": ")) return line.substr(line.find(": ") + 2);
  }
  return "";
}

Finding check_instruction_sets(const HostFacts& host, const fs::path& root) {
  const std::string cpuinfo = system_text(root / "proc/cpuinfo");
  const auto has = [&](std::string_view set) { return std::ranges::contains(host.instruction_sets, set); };
  const std::string runs =
      fmt::format("{} runs the kernels {}", cpu_field(cpuinfo, "model name"), fmt::join(host.instruction_sets, ", "));
  if (list_contains(cpu_field(cpuinfo, "flags"), "amx_int8") && !has("amx")) {
    return {"cpu", Warning, runs + ", but the system does not grant its AMX.",
            "use Linux 5.16 or later, and let the container call arch_prctl."};
  }
  if (!has("avx2")) {
    return {"cpu", Warning, runs + ", which are several times slower than those for AVX2.",
            "in a virtual machine, pass the host's CPU model through."};
  }
  return {"cpu", Ok, runs + "."};
}

Finding check_cores(const HostFacts& host) {
  if (host.usable_cores() == host.cores) return {"cores", Ok, fmt::format("Physical cores to use: {}.", host.cores)};
  return {"cores", Note,
          fmt::format("A cgroup quota of {:.3g} CPUs leaves {} of the {} physical cores to use.", *host.cpu_quota,
                      host.usable_cores(), host.cores),
          "raise the container's CPU limit, or give it whole cores with a cpuset."};
}

Finding check_memory(const HostFacts& host) {
  const std::string system = format_bytes(host.system_available_bytes);
  if (!host.cgroup_binds_memory()) return {"memory", Ok, system + " is available."};
  return {"memory", Note,
          fmt::format("A cgroup limit of {} leaves {} of the {} that the host has available.",
                      format_bytes(host.cgroup_memory->limit_bytes), format_bytes(host.available_bytes()), system),
          "for a larger model, raise the container's memory limit."};
}

std::vector<Finding> check_numa(const HostFacts& host, const fs::path& root) {
  std::vector<std::string> nodes;
  std::vector<Finding> findings(1);
  for (const fs::path& folder : system_entries(root / "sys/devices/system/node")) {
    const std::string name = folder.filename();
    const auto index = name.starts_with("node") ? parse_size(name.substr(4)) : std::nullopt;
    if (!index) continue;
    const std::string cpus = system_text(folder / "cpulist");
    const uint64_t bytes = amount_after(system_text(folder / "meminfo"), "MemTotal:") * kKiB;
    nodes.push_back(
        fmt::format("Node {} has {} and {}.", *index, cpus.empty() ? "no CPUs" : "CPUs " + cpus, format_bytes(bytes)));
    if (cpus.empty()) {
      findings.push_back({"numa", Note, fmt::format("Node {} is only memory, so minke puts no threads on it.", *index),
                          fmt::format("for KTransformers, count only the nodes with CPUs: --kt-threadpool-count {}.",
                                      host.nodes.size())});
    } else if (bytes == 0) {
      findings.push_back({"numa", Warning,
                          fmt::format("Node {} has CPUs but no memory, so all their reads are remote.", *index),
                          "spread the memory modules over all channels, or turn sub-NUMA clustering off."});
    } else if (!std::ranges::contains(host.nodes, *index, &NumaNode::index)) {
      findings.push_back({"numa", Note,
                          fmt::format("This process may not run on node {}, so its bandwidth goes unused.", *index),
                          "widen the cpuset or the affinity mask."});
    }
  }
  findings.front() = {"numa", Ok, nodes.empty() ? "The system shows no nodes." : fmt::to_string(fmt::join(nodes, " "))};
  if (host.nodes.size() > 1 && amount_in(root / "proc/sys/kernel/numa_balancing").value_or(0) != 0) {
    findings.push_back({"numa", Note, "Automatic NUMA balancing is on, and may move pages while they are in use.",
                        "sysctl kernel.numa_balancing=0"});
  }
  return findings;
}

Finding check_huge_pages(std::string_view meminfo, const fs::path& root) {
  const std::string modes = system_text(root / "sys/kernel/mm/transparent_hugepage/enabled");
  if (!modes.contains("[always]") && !modes.contains("[madvise]")) {
    return {"huge-pages", Warning, "Transparent huge pages are off, which slows the reading of weights.",
            "echo madvise > /sys/kernel/mm/transparent_hugepage/enabled"};
  }
  const uint64_t idle = amount_after(meminfo, "HugePages_Free:") * amount_after(meminfo, "Hugepagesize:") * kKiB;
  if (idle < kGiB) return {"huge-pages", Ok, "Transparent huge pages are on."};
  return {"huge-pages", Note,
          fmt::format("{} lies idle in reserved huge pages, which minke does not use.", format_bytes(idle)),
          "unless another program needs them, free them with sysctl vm.nr_hugepages=0."};
}

Finding check_swap(std::string_view meminfo) {
  const uint64_t total = amount_after(meminfo, "SwapTotal:") * kKiB;
  if (total == 0) return {"swap", Ok, "There is no swap."};
  const uint64_t used = total - std::min(total, amount_after(meminfo, "SwapFree:") * kKiB);
  const std::string message = fmt::format("{} of {} of swap is in use", format_bytes(used), format_bytes(total));
  if (used < std::min(kGiB, total / 2)) return {"swap", Ok, message + "."};
  return {"swap", Warning, message + ", and weights that are swapped out are read at the speed of the disk.",
          "end what is filling the memory, then run swapoff -a."};
}

Finding check_bandwidth(double bandwidth, int threads) {
  constexpr double kLeastPerThread = 1e9;
  const std::string message = fmt::format(
      "The cores read {:.1f} GB/s, so one stream gets at most {:.1f} tokens/s from 10 GB of active weights.",
      bandwidth / 1e9, bandwidth / 1e10);
  if (bandwidth >= kLeastPerThread * threads) return {"bandwidth", Ok, message};
  return {"bandwidth", Warning, message + " That is under 1 GB/s for each core.",
          "measure again on an idle host, and check that every memory channel has a module (dmidecode -t memory)."};
}

}  // namespace

std::vector<Finding> check_host(const HostFacts& host, const fs::path& root) {
  const std::string meminfo = system_text(root / "proc/meminfo");
  std::vector<Finding> findings = check_numa(host, root);
  findings.insert(findings.begin(), {check_instruction_sets(host, root), check_cores(host), check_memory(host)});
  findings.insert(findings.end(), {check_huge_pages(meminfo, root), check_swap(meminfo)});
  if (host.memory_bandwidth) findings.push_back(check_bandwidth(*host.memory_bandwidth, host.usable_cores()));
  return findings;
}

}  // namespace minke::doctor
