#include "backends/cpu/teams.h"

#include <gmock/gmock.h>

#include "backends/cpu/backend.h"
#include "backends/cpu/weight_store.h"
#include "backends/harness.h"

namespace minke::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

// Each team's node, or -1, and its threads.
std::vector<std::pair<int, int>> teams_of(int threads, int teams, const std::vector<NumaNode>& nodes) {
  std::vector<std::pair<int, int>> found;
  for (const cpu::Team& team : cpu::form_teams(threads, teams, nodes)) {
    found.emplace_back(team.node ? team.node->index : -1, team.threads);
  }
  return found;
}

TEST(Teams, FollowTheNodesAndTheirCores) {
  const std::vector<NumaNode> sockets = {{0, 52}, {2, 52}};
  EXPECT_THAT(teams_of(80, 0, sockets), ElementsAre(Pair(0, 40), Pair(2, 40)));
  EXPECT_THAT(teams_of(104, 3, sockets), ElementsAre(Pair(0, 26), Pair(2, 52), Pair(0, 26)));
  EXPECT_THAT(teams_of(31, 0, {{0, 30}, {1, 1}}), ElementsAre(Pair(0, 30), Pair(1, 1)));
  EXPECT_THAT(teams_of(104, 1, sockets), ElementsAre(Pair(-1, 104)));
  EXPECT_THAT(teams_of(1, 2, sockets), ElementsAre(Pair(-1, 1)));
  EXPECT_THAT(teams_of(3, 2, {{0, 4}}), ElementsAre(Pair(-1, 2), Pair(-1, 1)));
}

TEST(Teams, EachSliceIsHeldOnceInItsOwnersMemory) {
  Builder b;
  const Value out = b.mixture(b.read_hidden(300), {{"moe"}, 5, 140, 0, false, {.chosen = 1}});
  const Program program = std::move(b).write_hidden(out);
  size_t total = 0;
  for (const Weight& weight : program.weights) total += cpu::WeightStore::bytes(weight);
  std::vector<std::byte> memory(total);

  for (const int teams : {1, 2, 3, 7}) {
    cpu::Carver carver(memory.data());
    const cpu::WeightStore store(program, teams, carver);
    ASSERT_EQ(carver.used(), total);
    for (WeightId id = 0; id < std::ssize(program.weights); ++id) {
      const int slices = cpu::WeightStore::slices_per_matrix(program.weights[id]);
      for (int matrix = 0; matrix < std::ssize(program.weights[id].matrices); ++matrix) {
        int owned = 0;
        for (int team = 0; team < teams; ++team) {
          for (int nth = 0; store.owned_slice(id, matrix, team, nth) < slices; ++nth, ++owned) {
            const int row = store.owned_slice(id, matrix, team, nth) * cpu::WeightStore::kSliceRows;
            const PackedMatrix slice = store.slice(id, matrix, row);
            EXPECT_GE(slice.data, store.memory_of(team).data());
            EXPECT_LE(slice.data + slice.shape.bytes(), std::to_address(store.memory_of(team).end()));
          }
        }
        EXPECT_EQ(owned, slices);
      }
    }
  }
}

TEST(Teams, ANodeThatTheSystemDeniesCostsOnlySpeed) {
  const Program program = small_model(/*latent=*/false, /*sampling=*/false);
  const Schedule schedule = {{{0, 20}}};
  // The first team's thread is this one, which keeps every CPU that it has.
  NumaNode here = usable_numa_nodes().front();
  for (const NumaNode& node : usable_numa_nodes())
    here.cpus.insert(here.cpus.end(), node.cpus.begin(), node.cpus.end());
  const auto placed = make_cpu_backend({.threads = 2, .nodes = {here, {.index = 999, .cores = 1, .cpus = {999}}}});
  EXPECT_TRUE(run_schedule(*placed, program, schedule) == run_schedule(*make_cpu_backend({}), program, schedule));
}

}  // namespace
}  // namespace minke::testing
