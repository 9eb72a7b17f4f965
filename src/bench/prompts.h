#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "bench/workload.h"

namespace minke::bench {

struct TokenRange {
  TokenId first = 0;
  TokenId last = 0;

  // From "FIRST-LAST". Throws an InputError unless that holds at least two ids.
  static TokenRange parse(std::string_view text);
  uint64_t size() const { return last - first + uint64_t{1}; }
};

struct Prompt {
  std::vector<TokenId> tokens;
  int reusable = 0;  // how many of them the workload means a prefix cache to supply
};

// By client, then by turn.
using Prompts = std::vector<std::vector<Prompt>>;

// Random prompts that no prefix cache has seen. Wherever prompts are meant to part, a few ids spell a serial number;
// the others follow from the seed.
class PromptSource {
 public:
  // Runs that are not to meet each other's prompts in a cache need serial numbers far apart.
  PromptSource(TokenRange range, uint64_t seed, uint32_t first_serial)
      : range_(range), seed_(seed), serial_(first_serial) {}

  // The same `draw` gives the same prompts but for their serial numbers, so that servers get equal work.
  Prompts make(const Workload& workload, uint64_t draw);

 private:
  void append(std::vector<TokenId>& tokens, int count, uint64_t stream);

  TokenRange range_;
  uint64_t seed_;
  uint32_t serial_;
};

}  // namespace minke::bench
