#include "models/architectures.h"

namespace minke::models {

Decoder qwen2(const Config& config) {
  // No config key announces the biases.
  return {grouped_attention(config, {.input_bias = true}), dense_mlp(config)};
}

}  // namespace minke::models
