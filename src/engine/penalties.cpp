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

void Penalties::foresee(std::span<const TokenId> tokens, std::vector<std::vector<LogitEdit>>& edits) {
  edits.resize(tokens.size());
  for (size_t index = 0; index < tokens.size(); ++index) {
    count(tokens[index], 1);
    edits[index] = edits_;
  }
  for (const TokenId token : tokens) count(token, -1);
}

void Penalties::count(TokenId token, int change) {
  if (frequency_ != 0 || presence_ != 0 || repetition_ != 1) {
    Entry& seen = entry(token);
    seen.count += change;
    refresh(seen);
  }
  const bool barred = barred_draws_ > 0;
  barred_draws_ -= change;
  if (barred == (barred_draws_ > 0)) return;
  for (const auto& [other, known] : entries_) refresh(known);
}

Penalties::Entry& Penalties::entry(TokenId token) {
  const auto [found, added] = entries_.try_emplace(token, Entry{.edit = edits_.size()});
  if (added) edits_.push_back({.token = token});
  return found->second;
}

void Penalties::refresh(const Entry& entry) {
  LogitEdit& edit = edits_[entry.edit];
  edit.bias = entry.stop && barred_draws_ > 0 ? -std::numeric_limits<float>::infinity() : entry.bias;
  edit.penalty = entry.count > 0 ? presence_ + frequency_ * static_cast<float>(entry.count) : 0;
  edit.repetition = entry.count > 0 ? repetition_ : 1;
}

}  // namespace minke
