#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "api/field.h"
#include "text/stop_matcher.h"

namespace minke::api {

// How to continue a prompt, in any dialect. Every value has been checked.
struct Sampling {
  std::optional<int64_t> max_tokens;  // nothing: until the context is full
  std::string max_tokens_field;       // empty for a default, which shrinks to fit the context
  int64_t min_tokens = 0;
  int n = 1;
  double temperature = 1;
  double top_p = 1;
  int64_t top_k = -1;
  double min_p = 0;
  double frequency_penalty = 0;
  double presence_penalty = 0;
  double repetition_penalty = 1;
  std::optional<uint64_t> seed;
  std::vector<std::pair<TokenId, float>> logit_bias;
  std::vector<std::string> stop;
  std::vector<std::string> stop_regex;
  StopMatcher stops{{}, {}, false};  // of those two, compiled once for a whole batch
  std::vector<TokenId> stop_token_ids;
  bool ignore_eos = false;
  bool no_stop_trim = false;
  bool skip_special_tokens = true;
  std::optional<int> stream_interval;
};

// Each returns `defaults` with what the request sets. The native form is SGLang's `sampling_params` object.
Sampling read_native_sampling(const Field& params, int vocabulary, Sampling defaults);
Sampling read_openai_sampling(const Field& body, int vocabulary, Sampling defaults);

}  // namespace minke::api
