#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace minke {

struct NumaNode {
  int index = 0;          // the operating system's
  int cores = 0;          // physical ones that this process may use
  std::vector<int> cpus;  // their hardware threads

  bool operator==(const NumaNode&) const = default;
};

// The nodes on which this process may run, each core under one of them. Nodes that are only memory are left out.
std::vector<NumaNode> usable_numa_nodes();

// These return false if the system denies the request, which costs only speed.
bool run_this_thread_on(const NumaNode& node);
// For memory that has not been touched. It spills to other nodes when this one is full.
bool prefer_node_for(std::span<std::byte> memory, const NumaNode& node);

}  // namespace minke
