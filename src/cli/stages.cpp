#include "cli/stages.h"

#include <fmt/ranges.h>

#include "base/activity.h"
#include "base/clock.h"
#include "base/log.h"

namespace minke {

Stages::Stages() { enter_stage(stage::kPlanning); }

void Stages::enter(const char* name) {
  times_.push_back(fmt::format("{} {:.2f} s", current_activity().stage, seconds_since(entered_)));
  entered_ = Clock::now();
  enter_stage(name);
}

void Stages::finish() {
  enter(stage::kServing);
  log::info("Started in {:.2f} s: {}", seconds_since(start_), fmt::join(times_, ", "));
}

}  // namespace minke
