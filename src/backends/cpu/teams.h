#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/numa.h"

namespace minke::cpu {

// Threads that own a share of every weight.
struct Team {
  int threads = 1;
  std::optional<NumaNode> node;  // where they and their share stay; without one, the system decides
};

// Forms `teams` teams, or one per node if that is 0, but never more than there are threads. They take the nodes in
// turn, and threads in proportion to the cores there. With a single node, or fewer teams than nodes, none is tied to
// one.
std::vector<Team> form_teams(int threads, int teams, std::span<const NumaNode> nodes);

}  // namespace minke::cpu
