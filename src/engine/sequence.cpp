#include "engine/sequence.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

namespace minke {
namespace {

constexpr const char* kNotFinite = "The model's logits for this request were not finite.";

}  // namespace

Sequence::Sequence(Ticket ticket, Request request, std::optional<Drafter> drafter)
    : ticket_(ticket),
      request_(std::move(request)),
      drafter_(drafter),
      tokens_(std::move(request_.prompt)),
      prompt_size_(size()),
      next_scored_(request_.logprobs ? std::max(1, request_.logprobs->prompt_from.value_or(size())) : size()),
      table_{.salt = std::move(request_.cache_salt)},
      penalties_(request_) {
  std::ranges::sort(request_.stop_tokens);
  if (drafter_ == Drafter::Mtp) table_.salt = fmt::format("{} {}", tokens_.front(), table_.salt);
}

std::span<const TokenId> Sequence::reusable() const {
  return keys().first((scoring_prompt() ? next_scored_ : size()) - 1);
}

int Sequence::pages_lacking(int more) const {
  return std::max(0, pages_for(size() + more) - static_cast<int>(table_.pages.size()));
}

void Sequence::note_cached(int count) {
  if (retractions_ == 0) cached_tokens_ += count;
}

void Sequence::drop_drafts() {
  drafts_.settle({});
  table_.length -= std::max(0, std::exchange(drafts_.lag, 0));
}

void Sequence::add_run(Step& step, int count) {
  const auto drafts = std::span(drafts_.tokens).first(std::max(0, count - pending()));
  run_tokens_.assign(tokens_.begin() + table_.length, tokens_.begin() + table_.length + count - std::ssize(drafts));
  run_tokens_.insert(run_tokens_.end(), drafts.begin(), drafts.end());

  const int end = table_.length + count;
  const int first_output = std::min(end, static_cast<int>(reusable().size()));
  step.runs.push_back(
      {.position = table_.length, .tokens = run_tokens_, .pages = pages_until(end), .outputs = end - first_output});
  for (int row = first_output; row < std::min(end, size() - 1); ++row) {
    step.outputs.push_back(scored_into(prompt_scores_.emplace_back(), {.given = tokens_[row + 1]}));
  }
  // A request that only reads its prompt draws too: that tests its logits.
  if (end >= size()) add_draws(step, drafts);
}

std::optional<Update> Sequence::complete_run(const SequenceRun& run, std::span<const Output> outputs) {
  const bool checks_drafts = drafter_ && decoding();
  const int count = static_cast<int>(run.tokens.size());
  const int draws = std::max(0, count - pending() + 1);
  table_.length += std::min(count, pending());

  const auto scored = outputs.first(outputs.size() - draws);
  if (!std::ranges::all_of(scored, &Output::finite)) return ending(Finish::Failed, kNotFinite);
  auto score = prompt_scores_.end() - std::ssize(scored);
  for (const Output& output : scored) {
    score->token = tokens_[next_scored_++];
    score++->logprob = output.chosen.logprob;
  }
  if (draws == 0) return std::nullopt;

  Update update = take_draws(outputs.last(draws));
  if (checks_drafts) update.drafts = {.steps = 1, .proposed = draws - 1, .accepted = table_.length - run.position - 1};
  drafts_.settle(tokens().last(update.output.size()));
  return update;
}

Update Sequence::ending(Finish finish, std::string failure) const {
  return {
      .cached_tokens = cached_tokens_, .retractions = retractions_, .finish = finish, .failure = std::move(failure)};
}

// The backend writes the lists of logprobs straight into `score`.
Output Sequence::scored_into(ScoredToken& score, Output output) const {
  if (!request_.logprobs) return output;
  score.top.resize(request_.logprobs->top);
  score.asked.reserve(request_.logprobs->asked.size());
  for (const TokenId token : request_.logprobs->asked) score.asked.push_back({.token = token});
  output.want_logprobs = true;
  output.top = score.top;
  output.asked = score.asked;
  return output;
}

// A draft's row draws just as a later step would if the drafts up to it had been generated.
void Sequence::add_draws(Step& step, std::span<const TokenId> drafts) {
  penalties_.foresee(drafts, draft_edits_);
  draws_.assign(drafts.size() + 1, {});
  for (size_t row = 0; row < draws_.size(); ++row) {
    step.outputs.push_back(scored_into(draws_[row], next_draw()));
    if (row > 0) step.outputs.back().edits = draft_edits_[row - 1];
  }
}

// Every token is the model's own draw. A draft only decides whether the next row has computed something of use.
Update Sequence::take_draws(std::span<const Output> outputs) {
  Update update{.cached_tokens = cached_tokens_, .retractions = retractions_};
  if (outputs.front().finite) update.prompt = std::exchange(prompt_scores_, {});
  for (size_t row = 0;; ++row, ++table_.length) {
    take_draw(outputs[row], draws_[row], update);
    if (update.finish || row + 1 == outputs.size() || tokens_.back() != drafts_.tokens[row]) return update;
  }
}

void Sequence::take_draw(const Output& output, ScoredToken& score, Update& update) {
  if (!output.finite) {
    update.finish = Finish::Failed;
    update.failure = kNotFinite;
    return;
  }
  if (draws_left() > 0) {
    const auto [token, logprob] = output.chosen;
    score.token = token;
    if (request_.logprobs) score.logprob = logprob;
    update.output.push_back(std::move(score));
    tokens_.push_back(token);
    penalties_.count(token);
    if (std::ranges::binary_search(request_.stop_tokens, token)) update.finish = Finish::Stop;
  }
  if (!update.finish && draws_left() == 0) update.finish = Finish::Length;
}

}  // namespace minke
