#include "engine/draft_runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace minke {
namespace {

// A draft model that is not asked for guesses reads this many positions at once, which is far cheaper than one by one.
// MTP cannot wait, because the states are gone after the next step, but it needs little of its layer to keep up.
constexpr int kMostLag = 32;

}  // namespace

DraftRunner::DraftRunner(const Speculation& options, int step_tokens, std::function<void(Step&)> run)
    : mtp_(options.drafter == Drafter::Mtp),
      hidden_width_(options.hidden_width),
      step_tokens_(step_tokens),
      run_(std::move(run)),
      hidden_(hidden_width_ * step_tokens) {
  step_.hidden_in = step_.hidden_out = hidden_;
}

void DraftRunner::draft(std::span<DraftOrder> orders) {
  for (DraftOrder& order : orders) catch_up(order);
  for (int made = 1; !step_.runs.empty(); ++made) {
    flush();
    for (DraftOrder& order : orders) {
      const std::span<const TokenId> guesses = order.sequence->drafts().tokens;
      if (order.depth <= made) continue;
      add(order, static_cast<int>(order.sequence->keys().size()) - 1 + made, guesses.last(1), /*guess=*/true);
    }
  }
}

void DraftRunner::catch_up(DraftOrder& order) {
  Sequence& sequence = *order.sequence;
  int& lag = sequence.drafts().lag;
  // What a draft model wrote for guesses that proved right stands. MTP's entries for them came from guessed states.
  lag = std::max(0, (mtp_ ? 0 : lag) + order.kept_rows);
  if (!mtp_ && order.depth == 0 && !order.published && lag < kMostLag) return;

  const std::span<const TokenId> keys = sequence.keys();
  const int known = static_cast<int>(keys.size());
  const int end = order.depth > 0 ? known : std::min(known, sequence.table().length);
  // Only a draft model, which reads no states, can have more rows to go than the main step had.
  for (int position = sequence.table().length - lag; position < end;) {
    if (rows_ == step_tokens_) flush();
    const int count = std::min(end - position, step_tokens_ - rows_);
    add(order, position, keys.subspan(position, count), order.depth > 0 && position + count == end);
    position += count;
  }
}

void DraftRunner::add(DraftOrder& order, int position, std::span<const TokenId> tokens, bool guess) {
  Sequence& sequence = *order.sequence;
  const int count = static_cast<int>(tokens.size());
  if (mtp_) {
    std::memmove(&hidden_[rows_ * hidden_width_], &hidden_[order.first_row * hidden_width_],
                 count * hidden_width_ * sizeof(float));
  }
  rows_ += count;
  sequence.drafts().lag = sequence.table().length - (position + count);
  step_.runs.push_back({position, tokens, sequence.pages_until(position + count), guess ? 1 : 0});
  if (!guess) return;
  step_.outputs.push_back(sequence.next_draw());
  step_.outputs.back().sampler.lead = mtp_ ? 1 : 0;
  guessing_.push_back(&order);
}

void DraftRunner::flush() {
  run_(step_);
  for (int row = 0; DraftOrder* order : guessing_) {
    const Output& output = step_.outputs[row];
    // A draft whose logits are not finite merely guesses badly.
    order->sequence->drafts().tokens.push_back(output.finite ? output.chosen.token : 0);
    order->first_row = row++;
  }
  step_.runs.clear();
  step_.outputs.clear();
  guessing_.clear();
  rows_ = 0;
}

}  // namespace minke
