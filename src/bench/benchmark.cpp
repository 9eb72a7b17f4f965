#include "bench/benchmark.h"

#include <random>

#include <fmt/format.h>

#include "bench/driver.h"

namespace minke::bench {

Benchmark::Benchmark(const Setup& setup)
    : setup_(setup), prompts_(setup.token_range, setup.seed, std::random_device()()) {
  const Workload warm_up{.added = {{20}}, .output_tokens = 4};
  for (const api::RemoteServer& server : setup.servers) {
    if (server.context().value_or(warm_up.context()) < warm_up.context()) continue;
    try {
      drive(server, prompts_.make(warm_up, draws_), warm_up.output_tokens, setup.timeout);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("A first request to {}, with ids from {} to {}, failed. {}", server.url(),
                                           setup.token_range.first, setup.token_range.last, error.what()));
    }
  }
}

Result Benchmark::run(const Workload& workload) {
  Result result{.workload = workload.name, .outcomes = std::vector<Outcome>(setup_.servers.size())};
  if (setup_.local) result.limit = speed_limit(workload, setup_.local->cost, setup_.local->machine);

  for (int repeat = 0; repeat < setup_.repeats; ++repeat) {
    ++draws_;
    for (size_t i = 0; i < setup_.servers.size(); ++i) {
      const api::RemoteServer& server = setup_.servers[i];
      Outcome& outcome = result.outcomes[i];
      if (const int context = server.context().value_or(workload.context()); context < workload.context()) {
        outcome.skipped = fmt::format("It needs a context of {}, and the server has {}.", workload.context(), context);
      } else if (outcome.error.empty()) {
        try {
          const Prompts prompts = prompts_.make(workload, draws_);
          outcome.samples.add_run(workload.rate, drive(server, prompts, workload.output_tokens, setup_.timeout));
        } catch (const std::runtime_error& error) {
          outcome = {.error = error.what()};
        }
      }
    }
  }
  return result;
}

}  // namespace minke::bench
