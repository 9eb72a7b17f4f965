#pragma once

#include <cstdint>

#include "bench/prompts.h"
#include "bench/report.h"
#include "bench/workload.h"

namespace minke::bench {

// Runs workloads on the servers of a setup, one server at a time.
class Benchmark {
 public:
  // Sends each server a short request, so that none is timed cold. Throws if one cannot answer it.
  explicit Benchmark(const Setup& setup);

  // The servers take turns within each repeat, so that a machine's drift reaches them alike.
  Result run(const Workload& workload);

 private:
  const Setup& setup_;
  PromptSource prompts_;
  uint64_t draws_ = 0;
};

}  // namespace minke::bench
