#pragma once

#include <limits>
#include <span>
#include <vector>

#include "engine/cost_model.h"
#include "engine/draft_order.h"

namespace minke {

// Chooses the drafts that give the next step the most tokens per second, from each sequence's record and the prices
// that earlier steps showed. A row is nearly free while a step waits for the weights, and dear where it brings experts
// of its own or the batch is large.
class DraftPolicy {
 public:
  explicit DraftPolicy(bool has_draft_pass) : has_draft_pass_(has_draft_pass) {}

  // Sets each order's depth.
  void choose(std::span<DraftOrder> orders);

  // Of either pass.
  void learn(const Step& step, double seconds);

 private:
  struct Yield {
    double tokens = 0;
    double seconds = 0;

    double rate() const { return tokens / seconds; }
  };

  struct Prospect {
    DraftOrder* order;
    double row_seconds;
    double chance;  // that its next draft is accepted
  };

  double pass_seconds() const { return has_draft_pass_ ? draft_.price(Work::Steps) : 0; }
  Yield yield_of_prospects() const;
  void deepen(Yield total);
  bool pause_is_due();
  bool probe_is_due(const Yield& plain);

  bool has_draft_pass_;
  CostModel main_;
  CostModel draft_;
  std::vector<Prospect> prospects_;
  int steps_with_drafts_ = 0;  // in a row
  int steps_between_pauses_ = 1;
  double steps_without_drafts_ = std::numeric_limits<double>::infinity();
};

}  // namespace minke
