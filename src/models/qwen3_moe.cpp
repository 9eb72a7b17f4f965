#include <algorithm>

#include "models/architectures.h"

namespace minke::models {

Decoder qwen3_moe(const Config& config) {
  const bool bias = config.flag("attention_bias", false);
  const GroupedAttention attention{.input_bias = bias, .output_bias = bias, .head_norms = true};

  const int experts = config.size(config.has("num_local_experts") ? "num_local_experts" : "num_experts");
  const int width = config.size("moe_intermediate_size");
  const op::Routing routing{.chosen = config.size("num_experts_per_tok"),
                            .normalise = config.flag("norm_topk_prob", false)};
  const std::vector<int> dense_layers = config.counts("mlp_only_layers");
  const int period = config.size("decoder_sparse_step", 1);

  const auto feed_forward = [=, &config](Builder& b, Value in, const Module& m, int layer) {
    if (std::ranges::contains(dense_layers, layer) || (layer + 1) % period != 0)
      return dense_mlp(config)(b, in, m, layer);
    return b.mixture(in, {.module = m, .experts = experts, .width = width, .routing = routing});
  };
  return {grouped_attention(config, attention), feed_forward};
}

}  // namespace minke::models
