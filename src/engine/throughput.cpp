#include "engine/throughput.h"

#include <cmath>

#include "base/log.h"

namespace minke {
namespace {

constexpr double kFadeSeconds = 3;
constexpr double kLogSeconds = 10;

}  // namespace

void Throughput::count(const Step& step, int generated, double seconds, const EngineStatus& status) {
  const double kept = std::exp(-seconds / kFadeSeconds);
  recent_generated_ = recent_generated_ * kept + generated;
  recent_seconds_ = recent_seconds_ * kept + seconds;

  Totals& sum = unlogged_;
  sum.seconds += seconds;
  sum.steps += 1;
  sum.runs += static_cast<double>(step.runs.size());
  for (const SequenceRun& run : step.runs) sum.computed += static_cast<double>(run.tokens.size());
  sum.generated += generated;
  if (sum.seconds < kLogSeconds) return;
  log::info("batch {:.1f}, prefill {:.1f} tokens/s, decode {:.1f} tokens/s, {} running, {} waiting, KV pool {}% used",
            sum.runs / sum.steps, (sum.computed - sum.generated) / sum.seconds, sum.generated / sum.seconds,
            status.running, status.waiting,
            100LL * status.used_pages / (status.used_pages + status.cached_pages + status.free_pages));
  sum = {};
}

}  // namespace minke
