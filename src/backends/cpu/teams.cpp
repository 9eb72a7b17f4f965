#include "backends/cpu/teams.h"

#include <algorithm>

namespace minke::cpu {

std::vector<Team> form_teams(int threads, int teams, std::span<const NumaNode> nodes) {
  const int node_count = static_cast<int>(nodes.size());
  std::vector<Team> formed(std::clamp(teams > 0 ? teams : node_count, 1, threads));
  if (node_count > 1 && std::ssize(formed) >= node_count) {
    for (size_t team = 0; team < formed.size(); ++team) formed[team].node = nodes[team % nodes.size()];
  }

  const auto crowding_if_joined = [&](const Team& team) {
    const auto neighbours = std::ranges::count(formed, team.node, &Team::node);
    return (team.threads + 1.0) * static_cast<double>(neighbours) / (team.node ? team.node->cores : 1);
  };
  for (auto placed = std::ssize(formed); placed < threads; ++placed) {
    ++std::ranges::min_element(formed, {}, crowding_if_joined)->threads;
  }
  return formed;
}

}  // namespace minke::cpu
