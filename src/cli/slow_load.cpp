#include "cli/slow_load.h"

#include <fmt/format.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/progress.h"
#include "base/system_files.h"

namespace minke {
namespace {

constexpr double kSecondsBetweenLooks = 2;
constexpr double kSlowBytesPerSecond = 200 * kMiB;
constexpr uint64_t kNotableSwap = 16 * kMiB;

// How long this thread has run or stood in line for a CPU. For the rest of the time it was blocked.
std::optional<double> runnable_seconds() {
  const auto running = amount_in("/proc/thread-self/schedstat", 0);
  const auto queueing = amount_in("/proc/thread-self/schedstat", 1);
  return running && queueing ? std::optional(1e-9 * static_cast<double>(*running + *queueing)) : std::nullopt;
}

}  // namespace

SlowLoad::SlowLoad() : runnable_at_start_(runnable_seconds()) {}

std::optional<std::string> SlowLoad::warning(uint64_t done, uint64_t total) {
  if (blamed_swap_ || seconds_since(looked_) < kSecondsBetweenLooks) return std::nullopt;
  looked_ = Clock::now();
  const uint64_t swapped = amount_after(system_text("/proc/self/status"), "VmSwap:") * kKiB;
  if (swapped < kNotableSwap) return blame_storage(done, total);
  blamed_swap_ = true;
  return fmt::format(
      "The system is swapping: {} of this process is on disk, which slows loading and every step. Free some memory, "
      "or turn swap off.",
      format_bytes(swapped));
}

std::optional<std::string> SlowLoad::blame_storage(uint64_t done, uint64_t total) {
  const std::optional<double> runnable = runnable_seconds();
  if (blamed_storage_ || !runnable || !runnable_at_start_) return std::nullopt;
  const double seconds = seconds_since(start_);
  const double rate = static_cast<double>(done) / seconds;
  const double blocked = 1 - (*runnable - *runnable_at_start_) / seconds;
  if (rate >= kSlowBytesPerSecond || blocked < 0.5) return std::nullopt;
  blamed_storage_ = true;
  return fmt::format("Storage is slow: loading waits for it {:.0f}% of the time ({}). A local SSD would be quicker.",
                     100 * blocked, describe_progress(done, total, rate));
}

}  // namespace minke
