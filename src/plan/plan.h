#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "base/host.h"
#include "checkpoint/config.h"
#include "checkpoint/quantised/scheme.h"
#include "checkpoint/tensor.h"
#include "models/registry.h"
#include "options/settings.h"
#include "plan/memory.h"
#include "plan/problem.h"
#include "program/speculation.h"

namespace minke {

struct PlanInput {
  const Settings& settings;
  const Config& config;
  const TensorFiles* tensors = nullptr;  // without them, the config says what type the weights have
  HostFacts host;
  uint64_t tokenizer_bytes = 0;
  std::span<const cpu::Isa> cpu_kernels = cpu::instruction_sets();
  Scheme scheme;
  const TensorFiles* experts = nullptr;  // of --kt-weight-path, which `tensors` include
  const Config* draft_config = nullptr;  // of --speculative-draft-model-path, whose tensors they include too
};

// What `serve` binds, and how large it is.
struct Deployment {
  Model model;  // with its layouts chosen
  std::unique_ptr<Backend> backend;
  StepLimits limits;
  MemoryPlan memory;
  std::optional<Speculation> speculation;
};

struct Plan {
  std::optional<Deployment> deployment;  // absent if a problem leaves nothing to measure
  std::vector<std::string> notes;        // what differs from what was asked, but is no reason to refuse
  std::vector<Problem> problems;
};

// The memory that a plan may use: what is available, less a reserve for the rest of the system.
uint64_t memory_budget(const HostFacts& host);

// Reads no file and allocates none of what it plans.
Plan make_plan(const PlanInput& input);

}  // namespace minke
