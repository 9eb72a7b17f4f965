#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/drafts.h"
#include "engine/penalties.h"
#include "engine/radix_cache.h"
#include "engine/request.h"
#include "program/speculation.h"

namespace minke {

// A request in progress: its tokens, what it asks of a step, and what it makes of the results. Only its page table is
// lost in a retraction, so nothing is drawn, scored or reported twice.
class Sequence {
 public:
  Sequence(Ticket ticket, Request request, std::optional<Drafter> drafter);

  Ticket ticket() const { return ticket_; }
  PageTable& table() { return table_; }
  const PageTable& table() const { return table_; }
  Drafts& drafts() { return drafts_; }

  // The prompt and the output so far.
  std::span<const TokenId> tokens() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  int generated() const { return size() - prompt_size_; }
  int draws_left() const { return request_.max_new_tokens - generated(); }
  // Tokens to compute before the next draw: one while decoding.
  int pending() const { return size() - table_.length; }
  bool decoding() const { return generated() > 0 && pending() == 1; }

  // For each position, the last token that its cache entries depend on, and by which the prefix cache knows it. That is
  // its own, but MTP's entry also reads the next; the first token is then part of the salt.
  std::span<const TokenId> keys() const { return tokens().subspan(drafter_ == Drafter::Mtp ? 1 : 0); }
  // Those of the positions whose logits are not needed, and which may therefore come from the cache.
  std::span<const TokenId> reusable() const;

  // The pages that the table lacks for the tokens and for so many more.
  int pages_lacking(int more) const;
  std::span<const PageId> pages_until(int end) const { return std::span(table_.pages).first(pages_for(end)); }

  // Notes that the table gained `count` positions from the cache.
  void note_cached(int count);
  void note_retraction() { ++retractions_; }
  // Before the table is given up: cuts it back to the positions that both passes have written.
  void drop_drafts();

  // How the next token is to be drawn.
  Output next_draw() const { return {.sampler = request_.sampler, .edits = penalties_.edits()}; }

  // Adds the next `count` tokens, for which the table has pages, to the step. Those past the pending ones are drafts.
  void add_run(Step& step, int count);

  // Takes that run's results. There is an update once the last pending token is computed, or if the run failed.
  std::optional<Update> complete_run(const SequenceRun& run, std::span<const Output> outputs);

  // The last update of a request that is cut short.
  Update ending(Finish finish, std::string failure = {}) const;

 private:
  bool scoring_prompt() const { return next_scored_ < prompt_size_; }
  Output scored_into(ScoredToken& score, Output output) const;
  void add_draws(Step& step, std::span<const TokenId> drafts);
  Update take_draws(std::span<const Output> outputs);
  void take_draw(const Output& output, ScoredToken& score, Update& update);

  Ticket ticket_;
  Request request_;  // without its prompt and salt, and with its stop tokens sorted
  std::optional<Drafter> drafter_;
  std::vector<TokenId> tokens_;
  int prompt_size_;
  int next_scored_;  // the first prompt position that is still to be scored
  PageTable table_;
  Penalties penalties_;
  std::vector<ScoredToken> prompt_scores_;
  Drafts drafts_;
  int cached_tokens_ = 0;
  int retractions_ = 0;

  // What the step in progress points to.
  std::vector<TokenId> run_tokens_;
  std::vector<ScoredToken> draws_;
  std::vector<std::vector<LogitEdit>> draft_edits_;
};

}  // namespace minke
