#pragma once

#include <functional>

#include "checkpoint/config.h"
#include "models/indexer.h"
#include "program/builder.h"

// The parts that architectures share.
namespace minke::models {

// A layer's attention or feed-forward half: from the normalised stream to what is added to it.
using Block = std::function<Value(Builder&, Value in, const Module& module, int layer)>;

// What sets an architecture apart; models/passes.h puts the rest around it. It refers to its config, and serves one
// pass, since its blocks remember what earlier layers computed.
struct Decoder {
  Block attention;
  Block feed_forward;
  // For a decoder that is one part of a larger model: how its tensors' names start, and those of the other parts.
  std::string prefix;
  std::vector<std::string> spare_tensors;
};

float norm_epsilon(const Config& config);

struct GroupedAttention {
  int default_head_width = 0;  // 0 divides the hidden size among the heads
  bool input_bias = false;
  bool output_bias = false;
  bool head_norms = false;
};

Block grouped_attention(const Config& config, const GroupedAttention& options);
Block latent_attention(const Config& config, std::optional<Indexer> indexer = {});

Block dense_mlp(const Config& config);

// Dense for the first layers, then routed experts beside shared ones.
Block deepseek_mixture(const Config& config, op::Routing routing, bool choice_bias);

}  // namespace minke::models
