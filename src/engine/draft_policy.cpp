#include "engine/draft_policy.h"

#include <algorithm>

namespace minke {
namespace {

// While drafts seem not to pay, this share of the time goes to finding out whether that still holds.
constexpr double kProbeShare = 0.01;
// One stalled step may have made a probe look far dearer than it is.
constexpr double kMostStepsBetweenProbes = 400;
// Only a step without drafts shows what they add to its time.
constexpr int kMostStepsBetweenPauses = 64;

}  // namespace

void DraftPolicy::choose(std::span<DraftOrder> orders) {
  Yield total{.seconds = main_.price(Work::Steps)};
  prospects_.clear();
  for (DraftOrder& order : orders) {
    if (!order.decodes) continue;
    const int position = order.sequence->size() - 1;
    total.tokens += 1;
    total.seconds += main_.seconds(Work::of_decode(position));
    if (order.most == 0) continue;
    const double drafting = has_draft_pass_ ? draft_.seconds(Work::of_decode(position)) : 0;
    const double checking = main_.seconds(Work::of_prompt(position + 1, 1, 1));
    prospects_.push_back({&order, drafting + checking, order.sequence->drafts().chance(0)});
  }
  if (prospects_.empty()) steps_with_drafts_ = 0;
  if (prospects_.empty() || pause_is_due()) return;
  if (probe_is_due(total)) {
    for (const Prospect& prospect : prospects_) prospect.order->depth = 1;
  }
  deepen(total);

  if (std::ranges::any_of(orders, &DraftOrder::depth)) {
    ++steps_with_drafts_;
    steps_without_drafts_ = 0;
  } else {
    steps_with_drafts_ = 0;
  }
}

// Each round gives one more draft to those for whom it beats the step's rate so far, if together they pay for a pass.
void DraftPolicy::deepen(Yield total) {
  for (int depth = 1;; ++depth) {
    std::erase_if(prospects_, [&](const Prospect& prospect) {
      return depth > prospect.order->most || prospect.chance / prospect.row_seconds <= total.rate();
    });
    const Yield gain = yield_of_prospects();
    if (prospects_.empty() || gain.rate() <= total.rate()) return;
    total = {total.tokens + gain.tokens, total.seconds + gain.seconds};
    for (Prospect& prospect : prospects_) {
      prospect.order->depth = depth;
      prospect.chance *= prospect.order->sequence->drafts().chance(depth);
    }
  }
}

void DraftPolicy::learn(const Step& step, double seconds) {
  (step.pass == Pass::Main ? main_ : draft_).learn(Work::of_step(step), seconds);
}

DraftPolicy::Yield DraftPolicy::yield_of_prospects() const {
  Yield yield{.seconds = pass_seconds()};
  for (const Prospect& prospect : prospects_) {
    yield.tokens += prospect.chance;
    yield.seconds += prospect.row_seconds;
  }
  return yield;
}

// They come often at first, when little is known.
bool DraftPolicy::pause_is_due() {
  if (steps_with_drafts_ < steps_between_pauses_) return false;
  steps_with_drafts_ = 0;
  steps_between_pauses_ = std::min(kMostStepsBetweenPauses, steps_between_pauses_ * 5 / 4 + 1);
  return true;
}

bool DraftPolicy::probe_is_due(const Yield& plain) {
  const double steps_worth = yield_of_prospects().seconds / plain.seconds;
  return ++steps_without_drafts_ > std::min(steps_worth / kProbeShare, kMostStepsBetweenProbes);
}

}  // namespace minke
