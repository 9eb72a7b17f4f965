#pragma once

#include <cstdint>
#include <optional>

#include "base/host.h"
#include "cli/plan_speed.h"
#include "plan/plan.h"

namespace minke {

struct PlanReport {
  const Plan& plan;
  const HostFacts& host;
  uint64_t download_bytes = 0;
  std::optional<PlanSpeed> speed;
};

// To stdout, except that the text's problems go to stderr.
void print_plan_json(const PlanReport& report);
void print_plan_text(const PlanReport& report);

}  // namespace minke
