#pragma once

#include <functional>
#include <string>
#include <thread>

#include "options/settings.h"

namespace minke {

// Notices from a thread of its own that the process has work and gets nowhere with it. Progress is a finished op, a
// read or an answer of the hub, so neither a long step nor a slow load counts as stuck.
class Watchdog {
 public:
  // `has_requests` is asked only in the serving stage. `give_up` gets a sentence that says what is stuck.
  Watchdog(const Settings& settings, std::function<bool()> has_requests,
           std::function<void(const std::string& reason)> give_up);

 private:
  std::jthread thread_;
};

}  // namespace minke
