#include "models/architectures.h"
#include "models/decoder.h"

namespace minke::models {

Program qwen2(const Config& config) {
  // No config key announces the biases.
  return decoder(config, grouped_attention(config, {.input_bias = true}), dense_mlp(config));
}

}  // namespace minke::models
