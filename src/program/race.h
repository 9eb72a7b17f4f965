#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "base/random.h"
#include "program/step.h"

namespace minke {

// How every backend draws a token. Each entrant takes an exponentially distributed time, divided by its weight, so it
// comes first with a chance in proportion to that weight. Blocks of ids race first, and then the winner's tokens.
//
// An entrant's luck does not depend on the others' weights. So a draft with similar logits mostly draws the same token,
// which it would not if both cut their cumulative distributions at the same fraction.
class Race {
 public:
  static constexpr size_t kBlockTokens = 1024;

  static Race of_blocks(const Sampler& sampler, int position) { return {sampler, position, 0}; }
  static Race of_tokens(const Sampler& sampler, int position) { return {sampler, position, 1}; }

  // `id` is the first token of a block, or a token. The weight is positive.
  void enter(size_t id, double weight) {
    const double time = -std::log(1 - random_fraction(stream_, id)) / weight;
    if (time >= best_time_) return;
    best_time_ = time;
    winner_ = id;
  }

  size_t winner() const { return winner_; }

 private:
  Race(const Sampler& sampler, int position, int round)
      : stream_(random_bits(sampler.seed, uint64_t{2} * (position + sampler.lead) + round)) {}

  uint64_t stream_;
  double best_time_ = INFINITY;
  size_t winner_ = 0;
};

}  // namespace minke
