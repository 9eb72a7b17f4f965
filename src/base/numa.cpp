#include "base/numa.h"

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <memory>
#include <stdexcept>

#include <hwloc.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace minke {

std::vector<NumaNode> usable_numa_nodes() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw std::bad_alloc();
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(topology, hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
  if (hwloc_topology_load(topology) != 0) throw std::runtime_error("hwloc cannot read this host's topology.");

  std::vector<NumaNode> nodes;
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology, depth, core)) != nullptr;) {
    // Memory-only nodes, such as HBM and CXL, are numbered after those that have the CPUs.
    const int index = std::max(0, hwloc_bitmap_first(core->nodeset));
    auto node = std::ranges::find(nodes, index, &NumaNode::index);
    if (node == nodes.end()) node = nodes.insert(node, {index});
    ++node->cores;
    for (int cpu = -1; (cpu = hwloc_bitmap_next(core->cpuset, cpu)) >= 0;) node->cpus.push_back(cpu);
  }
  return nodes;
}

bool run_this_thread_on(const NumaNode& node) {
  cpu_set_t cpus{};
  for (const int cpu : node.cpus) CPU_SET(cpu, &cpus);
  return sched_setaffinity(0, sizeof(cpus), &cpus) == 0;
}

bool prefer_node_for(std::span<std::byte> memory, const NumaNode& node) {
  std::bitset<1024> mask;
  mask.set(node.index);
  const size_t into_page = reinterpret_cast<uintptr_t>(memory.data()) % getpagesize();
  return syscall(SYS_mbind, memory.data() - into_page, memory.size() + into_page, MPOL_PREFERRED, &mask, mask.size(),
                 0) == 0;
}

}  // namespace minke
