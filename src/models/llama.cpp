#include "models/architectures.h"

namespace minke::models {

Decoder llama(const Config& config) {
  const bool bias = config.flag("attention_bias", false);
  return {grouped_attention(config, {.input_bias = bias, .output_bias = bias}), dense_mlp(config)};
}

}  // namespace minke::models
