#pragma once

#include <functional>
#include <optional>
#include <span>

#include "engine/draft_policy.h"
#include "engine/draft_runner.h"
#include "program/speculation.h"

namespace minke {

// After each step, gives the sequences that go on decoding their drafts for the next.
class Speculator {
 public:
  // `run` runs a step, and returns how many seconds it took.
  Speculator(const Speculation& options, RadixCache& cache, int step_tokens, std::function<double(Step&)> run);
  Speculator(const Speculator&) = delete;
  Speculator& operator=(const Speculator&) = delete;

  // Where the main pass leaves its hidden states.
  std::span<float> hidden() { return runner_ ? runner_->hidden() : std::span<float>(); }

  // Of a step that only decoded.
  void learn(const Step& step, double seconds) { policy_.learn(step, seconds); }

  // Takes an order per run of the last step. Drafts get `spare_pages` more at most.
  void draft(std::span<DraftOrder> orders, int spare_pages);

 private:
  void limit(std::span<DraftOrder> orders, int spare_pages) const;

  Speculation options_;
  RadixCache& cache_;
  int step_tokens_;
  DraftPolicy policy_;
  std::optional<DraftRunner> runner_;
};

}  // namespace minke
