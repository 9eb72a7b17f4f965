#include "cli/watchdog.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/activity.h"
#include "base/log.h"
#include "cli/stages.h"

namespace minke {
namespace {

constexpr double kTickSeconds = 0.125;

// A timeout that is meant for one op must not end a start on storage that is merely slow.
constexpr double kLeastStorageSeconds = 300;

bool waits_for_storage(std::string_view name) { return name == stage::kPlanning || name == stage::kLoading; }

std::string describe_wait(const Activity& activity, double seconds) {
  if (waits_for_storage(activity.stage)) {
    return fmt::format("Nothing has moved for {:.0f} s while {}: storage or memory does not answer.", seconds,
                       activity.stage);
  }
  return fmt::format(
      "The engine has finished no op for {:.0f} s while {}: it is stuck {}.", seconds, activity.stage,
      activity.op != nullptr ? fmt::format("in op {} ({})", activity.op_index, activity.op) : "between two steps");
}

// Returns false if it is stopped meanwhile.
bool tick(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(kTickSeconds), [] { return false; });
  return !stop.stop_requested();
}

void watch(const std::stop_token& stop, const Settings& settings, const std::function<bool()>& has_requests,
           const std::function<void(const std::string&)>& give_up) {
  Activity last = current_activity();
  // Counted in ticks, so that a process that was suspended as a whole does not blame its engine.
  double stalled = 0;
  int warnings = 0;
  while (tick(stop)) {
    const Activity now = current_activity();
    const std::string_view name = now.stage;
    // A download has deadlines of its own.
    const bool has_work = name == stage::kServing ? has_requests() : name != stage::kDownloading;
    if (std::exchange(last, now) != now || !has_work) {
      stalled = warnings = 0;
      continue;
    }
    stalled += kTickSeconds;
    const double deadline = std::max(settings.watchdog_timeout, waits_for_storage(name) ? kLeastStorageSeconds : 0);
    if (stalled >= deadline) return give_up(describe_wait(now, stalled));
    if (stalled >= (warnings + 1) * settings.soft_watchdog_timeout) {
      ++warnings;
      log::warning("{} minke gives up at {} s.", describe_wait(now, stalled), deadline);
    }
  }
}

}  // namespace

Watchdog::Watchdog(const Settings& settings, std::function<bool()> has_requests,
                   std::function<void(const std::string&)> give_up)
    : thread_(watch, std::cref(settings), std::move(has_requests), std::move(give_up)) {}

}  // namespace minke
