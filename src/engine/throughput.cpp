#include "engine/throughput.h"

#include <cmath>

#include "base/log.h"

namespace minke {
namespace {

constexpr double kFadeSeconds = 3;
constexpr double kLogSeconds = 10;

std::string describe(const DraftCounts& drafts) {
  if (drafts.steps == 0) return "";
  return fmt::format("accept len: {:.2f}, accept rate: {:.2f}, ", drafts.tokens_per_step(), drafts.accepted_share());
}

}  // namespace

void Throughput::count(const Step& step, std::span<const std::pair<Ticket, Update>> updates, double seconds,
                       const EngineStatus& status) {
  Totals& sum = unlogged_;
  double generated = 0;
  for (const auto& [ticket, update] : updates) {
    generated += static_cast<double>(update.output.size());
    sum.drafts += update.drafts;
    drafts_ += update.drafts;
  }
  const double kept = std::exp(-seconds / kFadeSeconds);
  recent_generated_ = recent_generated_ * kept + generated;
  recent_seconds_ = recent_seconds_ * kept + seconds;

  sum.seconds += seconds;
  sum.steps += 1;
  sum.runs += static_cast<double>(step.runs.size());
  for (const SequenceRun& run : step.runs) sum.computed += static_cast<double>(run.tokens.size());
  sum.generated += generated;
  if (sum.seconds < kLogSeconds) return;
  const auto rejected = static_cast<double>(sum.drafts.proposed - sum.drafts.accepted);
  log::info("batch {:.1f}, prefill {:.1f} tokens/s, decode {:.1f} tokens/s, {}{} running, {} waiting, KV pool {}% used",
            sum.runs / sum.steps, (sum.computed - sum.generated - rejected) / sum.seconds, sum.generated / sum.seconds,
            describe(sum.drafts), status.running, status.waiting,
            100LL * status.used_pages / (status.used_pages + status.cached_pages + status.free_pages));
  sum = {};
}

}  // namespace minke
