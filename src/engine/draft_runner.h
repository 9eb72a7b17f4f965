#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/draft_order.h"
#include "program/speculation.h"

namespace minke {

// Runs a program's draft pass: over the positions that the main pass has added, to keep the draft's caches level with
// the model's, and then on from there, a guess at a time.
class DraftRunner {
 public:
  DraftRunner(const Speculation& options, int step_tokens, std::function<void(Step&)> run);

  // Where the main pass leaves its hidden states.
  std::span<float> hidden() { return hidden_; }

  // The orders are in the order of their rows, and have the pages for their depth.
  void draft(std::span<DraftOrder> orders);

 private:
  void catch_up(DraftOrder& order);
  void add(DraftOrder& order, int position, std::span<const TokenId> tokens, bool guess);
  void flush();

  bool mtp_;
  size_t hidden_width_;
  int step_tokens_;
  std::function<void(Step&)> run_;
  std::vector<float> hidden_;

  Step step_{.pass = Pass::Draft};
  int rows_ = 0;
  std::vector<DraftOrder*> guessing_;  // one per output
};

}  // namespace minke
