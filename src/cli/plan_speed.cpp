#include "cli/plan_speed.h"

#include <algorithm>

#include "base/bytes.h"
#include "bench/machine_limits.h"
#include "bench/speed_limit.h"

namespace minke {
namespace {

constexpr int kShortContext = 1024;
constexpr int kBatch = 16;

// On no more bytes than a step reads, since a model that fits the caches is served from them too.
double sample_bandwidth(int threads, double step_bytes, uint64_t budget) {
  const uint64_t most = std::max(128 * kMiB, threads * (32 * kMiB));
  const uint64_t bytes = std::clamp(std::min(static_cast<uint64_t>(step_bytes), budget / 2), 8 * kMiB, most);
  return bench::read_rate(threads, bytes, 3);
}

}  // namespace

std::optional<PlanSpeed> plan_speed(const Deployment& deployment, const HostFacts& host) {
  if (host.elsewhere && !host.memory_bandwidth) return std::nullopt;
  const StepLimits& limits = deployment.limits;
  const Footprint footprint = deployment.backend->measure(deployment.model.program, limits);
  const bench::ModelCost cost(deployment.model.program, footprint);

  PlanSpeed speed;
  const auto add = [&](int requests, int context) {
    const double rows = requests;
    speed.decode.push_back(
        {requests, context, cost.bytes({.tokens = rows, .outputs = rows, .cached = rows * context})});
  };
  const int context = std::min(kShortContext, limits.context);
  const int batch = std::min({kBatch, limits.sequences, limits.pages * kPageTokens / context});
  add(1, context);
  if (limits.context > context) add(1, limits.context);
  if (batch > 1) add(batch, context);

  int threads = 0;
  for (const PoolShare& pool : footprint.pools) threads += pool.threads;
  speed.bandwidth = host.memory_bandwidth ? *host.memory_bandwidth
                                          : sample_bandwidth(std::clamp(threads, 1, host.usable_cores()),
                                                             speed.decode.front().step_bytes, memory_budget(host));
  for (DecodeLimit& limit : speed.decode) limit.tokens_per_second = limit.requests * speed.bandwidth / limit.step_bytes;
  return speed;
}

}  // namespace minke
