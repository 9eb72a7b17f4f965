#pragma once

#include <span>
#include <string>
#include <vector>

namespace minke::bench {

// What a workload's tokens per second count.
enum class Rate {
  Prompt,  // prompt tokens, until the first output token
  Decode,  // output tokens, from the first of them on
  Output,  // output tokens, over the whole time
};

// Clients that start at once. Each sends a request per turn, whose prompt is that of its last turn and some more.
struct Workload {
  std::string name;
  Rate rate = Rate::Output;
  int shared_tokens = 0;                // at the start of every prompt
  std::vector<std::vector<int>> added;  // by client, then by turn; all have as many turns
  int output_tokens = 1;                // of each request

  // The positions that its longest request takes.
  int context() const;
};

// Reads names such as `prefill:512` and `agents`, of which some stand for several workloads. No names give the default
// set. Throws an InputError.
std::vector<Workload> parse_workloads(std::span<const std::string> names);

}  // namespace minke::bench
