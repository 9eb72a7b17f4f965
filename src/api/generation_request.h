#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/context.h"
#include "api/sampling.h"
#include "engine/request.h"
#include "text/stop_matcher.h"

namespace minke::api {

struct Prompt {
  std::string id;
  std::vector<TokenId> tokens;
  std::optional<LogprobOptions> logprobs;
  std::string cache_salt;
  bool quoted = false;  // by the reply. If not, and without logprobs, only its length is kept of the tokens
  int length = 0;       // set by GenerationRequest::add
};

// One of a prompt's `n` continuations.
struct Sequence {
  std::string id;
  std::shared_ptr<const Prompt> prompt;
  int sample = 0;
  Request work;  // until it is handed to the engine
  StopMatcher stops;
  bool keep_stop = false;
  bool skip_special_tokens = true;
  int stream_interval = 1;
};

// What the scores of `positions` tokens take, from the engine to the text of a reply.
uint64_t score_bytes(const std::optional<LogprobOptions>& logprobs, int64_t positions);

// What every dialect's request becomes.
class GenerationRequest {
 public:
  GenerationRequest(const Context& context, std::string id, bool stream)
      : id(std::move(id)),
        stream(stream),
        lease(context.held_bytes, context.model.request_bounds.held),
        context_(context) {}

  // Adds the prompt's sequences. Throws an InputError if it does not fit the context, or makes the request too large,
  // and NoRoom if memory is short.
  void add(Prompt prompt, const Sampling& sampling);

  std::string id;
  bool stream;
  std::vector<Sequence> sequences;
  Lease lease;

 private:
  void charge(const Request& work, int samples, bool keeps_prompt);

  const Context& context_;
  int64_t input_values_ = 0;
  int64_t logprob_values_ = 0;
};

}  // namespace minke::api
