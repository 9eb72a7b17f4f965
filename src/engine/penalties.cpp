#include "engine/penalties.h"

#include <limits>

namespace minke {

Penalties::Penalties(const Request& request)
    : frequency_(request.frequency_penalty),
      presence_(request.presence_penalty),
      repetition_(request.repetition_penalty),
      barred_draws_(request.min_new_tokens) {
  for (const auto& [token, bias] : request.logit_bias) entry(token).bias = bias;
  if (barred_draws_ > 0) {
    for (const TokenId token : request.stop_tokens) entry(token).stop = true;
  }
  for (const auto& [token, known] : entries_) refresh(known);
}

void Penalties::count(TokenId generated) {
  if (frequency_ != 0 || presence_ != 0 || repetition_ != 1) {
    Entry& seen = entry(generated);
    ++seen.count;
    refresh(seen);
  }
  if (--barred_draws_ == 0) {
    for (const auto& [token, known] : entries_) refresh(known);
  }
}

Penalties::Entry& Penalties::entry(TokenId token) {
  const auto [found, added] = entries_.try_emplace(token, Entry{.edit = edits_.size()});
  if (added) edits_.push_back({.token = token});
  return found->second;
}

void Penalties::refresh(const Entry& entry) {
  LogitEdit& edit = edits_[entry.edit];
  edit.bias = entry.stop && barred_draws_ > 0 ? -std::numeric_limits<float>::infinity() : entry.bias;
  if (entry.count == 0) return;
  edit.penalty = presence_ + frequency_ * static_cast<float>(entry.count);
  edit.repetition = repetition_;
}

}  // namespace minke
