#include "models/architectures.h"
#include "models/decoder.h"

namespace minke::models {

Program llama(const Config& config) {
  const bool bias = config.flag("attention_bias", false);
  return decoder(config, grouped_attention(config, {.input_bias = bias, .output_bias = bias}), dense_mlp(config));
}

}  // namespace minke::models
