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

// What every dialect's request becomes.
class GenerationRequest {
 public:
  GenerationRequest(const Context& context, std::string id, bool stream)
      : id(std::move(id)), stream(stream), context_(context) {}

  // Adds the prompt's sequences. Throws an InputError if it does not fit the context, or makes the request too large.
  void add(Prompt prompt, const Sampling& sampling);

  std::string id;
  bool stream;
  std::vector<Sequence> sequences;

 private:
  void charge(const Request& work, int samples);

  const Context& context_;
  int64_t input_values_ = 0;
  int64_t logprob_values_ = 0;
};

}  // namespace minke::api
