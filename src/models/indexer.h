#pragma once

#include <optional>
#include <vector>

#include "checkpoint/config.h"
#include "program/builder.h"

namespace minke::models {

// DeepSeek's sparse attention: a small scorer in each layer chooses the positions that a token attends to.
class Indexer {
 public:
  // `pairing` holds unless the config has indexer_rope_interleave.
  Indexer(const Config& config, Pairing pairing);

  // Call it for each layer in turn. `in` is the attention block's input, and `query` its normalised low-rank query.
  Value choose(Builder& b, Value in, Value query, Value angles, const Module& module, int layer);

 private:
  IndexerSpec spec_;
  std::vector<bool> shares_;  // per layer, whether it takes over the choice of the layer before
  Value chosen_;
};

}  // namespace minke::models
