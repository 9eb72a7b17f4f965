#pragma once

#include <vector>

#include "bench/machine_limits.h"
#include "bench/workload.h"
#include "program/backend.h"
#include "program/program.h"

namespace minke::bench {

// The size of one forward pass.
struct StepSize {
  double tokens = 0;
  double outputs = 0;
  double token_keys = 0;   // the positions that each token attends to, summed
  double output_keys = 0;  // likewise, for the tokens that have an output
  double cached = 0;       // the distinct positions that are read
};

// How many different experts `rows` tokens are expected to reach, if each chooses at random.
double expected_experts(int experts, int chosen, double rows);

// The least that a program's steps must read and compute.
class ModelCost {
 public:
  ModelCost(const Program& program, const Footprint& footprint);

  double bytes(const StepSize& step) const;
  double operations(const StepSize& step) const;
  bool is_int8() const { return int8_; }

 private:
  // Equal matrices, of which each row goes through `chosen`.
  struct Product {
    Rows rows;
    int matrices;
    int chosen;
    double matrix_bytes;
    double matrix_operations;
  };

  // One op's reading of one cache.
  struct Scan {
    Rows rows;
    double most_keys;  // for a row
    double key_bytes;
    double key_operations;
  };

  std::vector<Product> products_;
  std::vector<Scan> scans_;
  bool int8_ = false;
};

struct SpeedLimit {
  double rate = 0;          // tokens per second, as the workload counts them
  double memory_share = 0;  // the part of that time that is spent in steps which bandwidth holds back
};

// Each turn is one step for all its prompts, in which shared tokens count once, then a step per further token. A step
// takes the longer of its bytes at the bandwidth and its operations at the peak of the weights' type.
SpeedLimit speed_limit(const Workload& workload, const ModelCost& cost, const MachineLimits& machine);

}  // namespace minke::bench
