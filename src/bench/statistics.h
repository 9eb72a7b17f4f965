#pragma once

#include <optional>
#include <span>
#include <vector>

#include "bench/reply.h"
#include "bench/workload.h"

namespace minke::bench {

// Interpolates between the two nearest ranks. Nothing if there are no values.
std::optional<double> percentile(std::vector<double> values, double percent);

// What the runs of one workload on one server showed.
struct Samples {
  std::vector<double> rates;        // tokens per second, for each run
  std::vector<double> first_token;  // seconds, for each request
  std::vector<double> token_gaps;   // seconds, for each token after a reply's first event

  // Throws if the replies cannot show that rate.
  void add_run(Rate rate, std::span<const Reply> replies);

  std::optional<double> median_rate() const { return percentile(rates, 50); }
};

}  // namespace minke::bench
