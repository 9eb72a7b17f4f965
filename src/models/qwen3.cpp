#include "models/architectures.h"

namespace minke::models {

Decoder qwen3(const Config& config) {
  const bool bias = config.flag("attention_bias", false);
  const GroupedAttention attention{
      .default_head_width = 128, .input_bias = bias, .output_bias = bias, .head_norms = true};
  return {grouped_attention(config, attention), dense_mlp(config)};
}

}  // namespace minke::models
