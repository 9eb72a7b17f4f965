#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/prompts.h"

namespace minke::bench {

// Times are in seconds from the start of a workload.
struct Event {
  double time = 0;
  std::string data;
};

struct Arrival {
  double time = 0;
  int tokens = 0;  // so far

  bool operator==(const Arrival&) const = default;
};

struct Reply {
  double sent = 0;
  int prompt_tokens = 0;
  std::vector<Arrival> arrivals;  // at least one, and each has more tokens than the last
};

// When the tokens of a streamed completion came. That is exact if events carry running counts or a token each; else the
// tokens are spread evenly over the events with text. Throws unless the server did just the work that was asked of it.
std::vector<Arrival> read_arrivals(std::span<const Event> events, const Prompt& prompt, int output_tokens);

}  // namespace minke::bench
