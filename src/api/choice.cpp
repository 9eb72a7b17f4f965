#include "api/choice.h"

#include <utility>

namespace minke::api {
namespace {

Ending ending_of(const Update& update, TokenId last_token) {
  switch (*update.finish) {
    case Finish::Stop:
      return {.kind = Ending::Kind::Stop, .matched = last_token};
    case Finish::Length:
      return {.kind = Ending::Kind::Length};
    case Finish::Aborted:
      return {.message = "The engine dropped the request.", .status = 503};
    case Finish::Failed:
      return {.message = update.failure, .status = 500};
  }
  std::unreachable();
}

}  // namespace

Choice::Choice(size_t index, Sequence sequence, const Tokenizer* tokenizer)
    : index_(index), sequence_(std::move(sequence)) {
  if (tokenizer) detokenizer_.emplace(*tokenizer, sequence_.skip_special_tokens);
}

void Choice::advance(Update update) {
  if (ended()) return;
  progress_.cached_tokens = update.cached_tokens;
  progress_.retractions = update.retractions;
  progress_.drafts += update.drafts;
  if (!update.prompt.empty()) progress_.prompt = std::move(update.prompt);
  TokenId token = kNoToken;
  for (ScoredToken& scored : update.output) {
    token = scored.token;
    const bool trimmed = update.finish == Finish::Stop && &scored == &update.output.back() && !sequence_.keep_stop;
    progress_.output.push_back(std::move(scored));
    ++progress_.completion_tokens;
    if (detokenizer_ && !trimmed) push_text(detokenizer_->push(token));
    if (ended()) return;
  }
  if (!update.finish) return;
  if (detokenizer_) push_text(detokenizer_->finish());
  end(ending_of(update, token));
}

void Choice::end(Ending ending) {
  if (ended()) return;
  progress_.text += sequence_.stops.finish();
  progress_.ending = std::move(ending);
}

bool Choice::has_news() const {
  if (ended()) return !ending_reported_;
  return std::ssize(progress_.output) >= (progress_.first ? 1 : sequence_.stream_interval);
}

void Choice::mark_reported() {
  ending_reported_ = ended();
  progress_.first = false;
  progress_.text.clear();
  progress_.prompt = {};
  progress_.output.clear();
}

void Choice::push_text(std::string_view text) {
  if (text.empty()) return;
  progress_.text += sequence_.stops.push(text);
  if (const auto& matched = sequence_.stops.matched()) {
    progress_.ending = Ending{.kind = Ending::Kind::Stop, .matched = *matched};
  }
}

}  // namespace minke::api
