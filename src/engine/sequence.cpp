#include "engine/sequence.h"

#include <algorithm>
#include <utility>

namespace minke {

Sequence::Sequence(Ticket ticket, Request request)
    : ticket_(ticket),
      request_(std::move(request)),
      tokens_(std::move(request_.prompt)),
      prompt_size_(size()),
      next_scored_(request_.logprobs ? std::max(1, request_.logprobs->prompt_from.value_or(size())) : size()),
      table_{.salt = std::move(request_.cache_salt)},
      penalties_(request_) {
  std::ranges::sort(request_.stop_tokens);
}

std::span<const TokenId> Sequence::reusable() const {
  return tokens().first((scoring_prompt() ? next_scored_ : size()) - 1);
}

void Sequence::note_cached(int count) {
  if (retractions_ == 0) cached_tokens_ += count;
}

void Sequence::add_run(Step& step, int count) {
  const int end = table_.length + count;
  const int first_output = std::min(end, static_cast<int>(reusable().size()));
  step.runs.push_back({.position = table_.length,
                       .tokens = tokens().subspan(table_.length, count),
                       .pages = table_.pages,
                       .outputs = end - first_output});
  for (int row = first_output; row < end; ++row) {
    if (row + 1 < size()) {
      step.outputs.push_back(output_into(prompt_scores_.emplace_back()));
      step.outputs.back().given = tokens_[row + 1];
    } else {
      // A request that only reads its prompt draws too: that tests its logits.
      step.outputs.push_back(output_into(draw_));
      step.outputs.back().sampler = request_.sampler;
      step.outputs.back().edits = penalties_.edits();
    }
  }
}

std::optional<Update> Sequence::complete_run(const SequenceRun& run, std::span<const Output> outputs) {
  table_.length += static_cast<int>(run.tokens.size());
  if (!std::ranges::all_of(outputs, &Output::finite)) {
    return ending(Finish::Failed, "The model's logits for this request were not finite.");
  }
  const auto scored = outputs.first(outputs.size() - (pending() == 0 ? 1 : 0));
  auto score = prompt_scores_.end() - std::ssize(scored);
  for (const Output& output : scored) {
    score->token = tokens_[next_scored_++];
    score++->logprob = output.chosen.logprob;
  }
  if (pending() > 0) return std::nullopt;
  return take_draw(outputs.back().chosen);
}

Update Sequence::ending(Finish finish, std::string failure) const {
  return {
      .cached_tokens = cached_tokens_, .retractions = retractions_, .finish = finish, .failure = std::move(failure)};
}

// The backend writes the lists of logprobs straight into `score`.
Output Sequence::output_into(ScoredToken& score) const {
  if (!request_.logprobs) return {};
  score.top.resize(request_.logprobs->top);
  score.asked.reserve(request_.logprobs->asked.size());
  for (const TokenId token : request_.logprobs->asked) score.asked.push_back({.token = token});
  return {.want_logprobs = true, .top = score.top, .asked = score.asked};
}

Update Sequence::take_draw(const TokenLogprob& drawn) {
  Update update{
      .prompt = std::exchange(prompt_scores_, {}), .cached_tokens = cached_tokens_, .retractions = retractions_};
  if (draws_left() > 0) {
    draw_.token = drawn.token;
    if (request_.logprobs) draw_.logprob = drawn.logprob;
    update.output.push_back(std::exchange(draw_, {}));
    tokens_.push_back(drawn.token);
    penalties_.count(drawn.token);
    if (std::ranges::binary_search(request_.stop_tokens, drawn.token)) update.finish = Finish::Stop;
  }
  if (!update.finish && draws_left() == 0) update.finish = Finish::Length;
  return update;
}

}  // namespace minke
