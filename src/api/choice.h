#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "api/generation_request.h"
#include "api/json_text.h"
#include "text/detokenizer.h"

namespace minke::api {

struct Ending {
  enum class Kind { Stop, Length, Abort };

  Kind kind = Kind::Abort;
  JsonText matched;           // the stop token, string or regex
  std::string message;        // why it was aborted
  std::optional<int> status;  // of the error that aborted it; nothing if a client asked for the abort

  const char* name() const { return kind == Kind::Stop ? "stop" : kind == Kind::Length ? "length" : "abort"; }
};

// What a choice has gained since it was last reported, and its counts from the start.
struct Progress {
  bool first = true;
  std::string text;
  std::vector<ScoredToken> prompt;
  std::vector<ScoredToken> output;
  int completion_tokens = 0;
  int cached_tokens = 0;
  int retractions = 0;
  DraftCounts drafts;
  std::optional<Ending> ending;
};

// Turns the engine's updates for one sequence into text. A stop string ends it at the token that completes the match,
// however far the engine has run on, so a reply never depends on timing.
class Choice {
 public:
  Choice(size_t index, Sequence sequence, const Tokenizer* tokenizer);

  size_t index() const { return index_; }
  const std::string& id() const { return sequence_.id; }
  const Prompt& prompt() const { return *sequence_.prompt; }
  const Sequence& sequence() const { return sequence_; }
  const Progress& progress() const { return progress_; }
  bool ended() const { return progress_.ending.has_value(); }

  Request take_work() { return std::move(sequence_.work); }

  // Neither does anything once the choice has ended.
  void advance(Update update);
  void end(Ending ending);

  // Whether a stream should carry the progress now.
  bool has_news() const;
  void mark_reported();

 private:
  void push_text(std::string_view text);

  size_t index_;
  Sequence sequence_;
  std::optional<Detokenizer> detokenizer_;
  Progress progress_;
  bool ending_reported_ = false;
};

}  // namespace minke::api
