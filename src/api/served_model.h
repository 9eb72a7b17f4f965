#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/request_bytes.h"
#include "base/token.h"

namespace minke {

class ChatTemplate;
class Engine;
class Tokenizer;

// What generation_config.json suggests. Chat requests take these for the values that they leave unset.
struct SamplingDefaults {
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int> top_k;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
};

// A model that is ready to serve. What it points to stays alive until ApiServer::stop() has returned.
struct ServedModel {
  Engine* engine = nullptr;
  const Tokenizer* tokenizer = nullptr;
  const ChatTemplate* chat_template = nullptr;  // null if the model has none: chat requests then get a 400

  int context = 0;     // the most tokens that prompt and output may hold together
  int vocabulary = 0;  // the width of the logits, which may exceed the tokenizer's size
  int pool_tokens = 0;
  int max_running_requests = 0;
  RequestBounds request_bounds;
  std::vector<TokenId> end_tokens;
  SamplingDefaults sampling_defaults;
  std::string model_type;
  std::vector<std::string> architectures;
};

}  // namespace minke
