#pragma once

#include <optional>
#include <vector>

#include "base/host.h"
#include "plan/plan.h"

namespace minke {

// The most tokens per second that some requests can decode together, if each step reads its bytes once.
struct DecodeLimit {
  int requests = 0;
  int context = 0;  // of each
  double step_bytes = 0;
  double tokens_per_second = 0;
};

struct PlanSpeed {
  double bandwidth = 0;  // bytes per second
  std::vector<DecodeLimit> decode;
};

// Samples this machine's bandwidth unless the facts state one. Nothing if they are another machine's and do not.
std::optional<PlanSpeed> plan_speed(const Deployment& deployment, const HostFacts& host);

}  // namespace minke
