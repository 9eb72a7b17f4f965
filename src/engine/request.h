#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "program/step.h"

namespace minke {

// Names a request inside the engine.
using Ticket = uint64_t;

struct LogprobOptions {
  // Score the prompt from this position on. Position 0 has no logprob, so scores begin at 1 at the earliest.
  std::optional<int> prompt_from;
  int top = 0;
  std::vector<TokenId> asked;
};

// One sequence to generate. The caller has checked it: ids are inside the vocabulary, the prompt is not empty, and
// prompt and output together fit the engine's context.
struct Request {
  std::vector<TokenId> prompt;
  int max_new_tokens = 0;            // 0 only reads the prompt
  int min_new_tokens = 0;            // stop tokens are barred until then
  std::vector<TokenId> stop_tokens;  // the model's end tokens included, unless they are ignored
  Sampler sampler;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  float repetition_penalty = 1;
  std::vector<std::pair<TokenId, float>> logit_bias;
  std::optional<LogprobOptions> logprobs;
  std::string cache_salt;  // prefixes are shared only between equal salts
};

struct ScoredToken {
  TokenId token = 0;
  float logprob = 0;  // this and the rest only if the request has `logprobs`
  std::vector<TokenLogprob> top;
  std::vector<TokenLogprob> asked;

  bool operator==(const ScoredToken&) const = default;
};

enum class Finish { Stop, Length, Aborted, Failed };

// Stays zero without speculation.
struct DraftCounts {
  int64_t steps = 0;  // of decoding, with or without drafts, for each sequence in them
  int64_t proposed = 0;
  int64_t accepted = 0;

  DraftCounts& operator+=(const DraftCounts& more) {
    return *this = {steps + more.steps, proposed + more.proposed, accepted + more.accepted};
  }
  double tokens_per_step() const { return static_cast<double>(steps + accepted) / static_cast<double>(steps); }
  double accepted_share() const {
    return proposed > 0 ? static_cast<double>(accepted) / static_cast<double>(proposed) : 0;
  }
};

// What a request gained since its last update.
struct Update {
  std::vector<ScoredToken> prompt;  // every scored prompt position, in the first update
  std::vector<ScoredToken> output;  // a stop token is the last
  DraftCounts drafts;
  int cached_tokens = 0;  // of the prompt, before any retraction
  int retractions = 0;
  std::optional<Finish> finish;  // in the last update, of which there is always exactly one
  std::string failure;           // why, if Failed
};

// Runs on the engine's thread, so it only hands the update over.
using UpdateSink = std::function<void(Update)>;

}  // namespace minke
