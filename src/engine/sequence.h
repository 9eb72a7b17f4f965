#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/penalties.h"
#include "engine/radix_cache.h"
#include "engine/request.h"

namespace minke {

// A request in progress: its tokens, what it asks of a step, and what it makes of the results. Only its page table is
// lost in a retraction, so nothing is drawn, scored or reported twice.
class Sequence {
 public:
  Sequence(Ticket ticket, Request request);

  Ticket ticket() const { return ticket_; }
  PageTable& table() { return table_; }
  const PageTable& table() const { return table_; }

  // The prompt and the output so far.
  std::span<const TokenId> tokens() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  int generated() const { return size() - prompt_size_; }
  int draws_left() const { return request_.max_new_tokens - generated(); }
  // Tokens to compute before the next draw: one while decoding.
  int pending() const { return size() - table_.length; }
  bool decoding() const { return generated() > 0 && pending() == 1; }
  // The tokens whose logits are not needed, and which may therefore come from the cache.
  std::span<const TokenId> reusable() const;

  // Notes that the table gained `count` positions from the cache.
  void note_cached(int count);
  void note_retraction() { ++retractions_; }

  // Adds the next `count` pending tokens, for which the table has pages, to the step.
  void add_run(Step& step, int count);

  // Takes that run's results. There is an update once the last pending token is computed, or if the run failed.
  std::optional<Update> complete_run(const SequenceRun& run, std::span<const Output> outputs);

  // The last update of a request that is cut short.
  Update ending(Finish finish, std::string failure = {}) const;

 private:
  bool scoring_prompt() const { return next_scored_ < prompt_size_; }
  Output output_into(ScoredToken& score) const;
  Update take_draw(const TokenLogprob& drawn);

  Ticket ticket_;
  Request request_;  // without its prompt and salt, and with its stop tokens sorted
  std::vector<TokenId> tokens_;
  int prompt_size_;
  int next_scored_;  // the first prompt position that is still to be scored
  PageTable table_;
  Penalties penalties_;
  std::vector<ScoredToken> prompt_scores_;
  ScoredToken draw_;
  int cached_tokens_ = 0;
  int retractions_ = 0;
};

}  // namespace minke
