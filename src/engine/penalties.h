#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "engine/request.h"

namespace minke {

// A request's penalties, logit bias and barred stop tokens, as the edits for its next draw. As in SGLang, the three
// penalties count generated tokens and not the prompt.
class Penalties {
 public:
  explicit Penalties(const Request& request);

  // Takes constant time, but for the one token that lifts the bar.
  void count(TokenId generated) { count(generated, 1); }

  // Fills `edits` with what edits() would be after each of these tokens in turn, and leaves them uncounted.
  void foresee(std::span<const TokenId> tokens, std::vector<std::vector<LogitEdit>>& edits);

  std::span<const LogitEdit> edits() const { return edits_; }

 private:
  struct Entry {
    size_t edit = 0;
    int count = 0;
    float bias = 0;
    bool stop = false;
  };

  void count(TokenId token, int change);
  Entry& entry(TokenId token);
  void refresh(const Entry& entry);

  float frequency_;
  float presence_;
  float repetition_;
  int barred_draws_;
  std::unordered_map<TokenId, Entry> entries_;
  std::vector<LogitEdit> edits_;
};

}  // namespace minke
