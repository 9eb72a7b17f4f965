#include "engine/speculator.h"

#include <algorithm>
#include <utility>

#include "engine/ngram.h"

namespace minke {

Speculator::Speculator(const Speculation& options, RadixCache& cache, int step_tokens, std::function<double(Step&)> run)
    : options_(options), cache_(cache), step_tokens_(step_tokens), policy_(options.drafter != Drafter::Ngram) {
  if (options.drafter == Drafter::Ngram) return;
  runner_.emplace(options, step_tokens, [this, run = std::move(run)](Step& step) {
    const double seconds = run(step);
    // A run without a guess skips the head and most of the last layer.
    if (step.outputs.size() == step.runs.size()) policy_.learn(step, seconds);
  });
}

void Speculator::draft(std::span<DraftOrder> orders, int spare_pages) {
  limit(orders, spare_pages);
  for (DraftOrder& order : orders) {
    if (!runner_ && order.most > 0) {
      guess_from_text(order.sequence->tokens(), options_, order.most, order.sequence->drafts());
      order.most = static_cast<int>(order.sequence->drafts().tokens.size());
    }
    if (!options_.backs_off) order.depth = order.most;
  }
  if (options_.backs_off) policy_.choose(orders);

  for (const DraftOrder& order : orders) {
    order.sequence->drafts().offered = order.depth;
    if (order.depth > 0) cache_.grow(order.sequence->table(), order.sequence->size() + order.depth);
  }
  if (runner_) runner_->draft(orders);
}

void Speculator::limit(std::span<DraftOrder> orders, int spare_pages) const {
  const int rows_each = step_tokens_ / static_cast<int>(orders.size());
  for (DraftOrder& order : orders) {
    if (!order.decodes) continue;
    const Sequence& sequence = *order.sequence;
    // The row of the last draft draws a token too.
    const int most = std::min({options_.depth, sequence.draws_left() - 1, rows_each - 1});
    const int pages = sequence.pages_lacking(most) - sequence.pages_lacking(0);
    if (pages > spare_pages) continue;
    spare_pages -= pages;
    order.most = most;
  }
}

}  // namespace minke
