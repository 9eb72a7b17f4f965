#include "models/architectures.h"

namespace minke::models {

// The indexer pairs elements for RoPE the other way than the attention does.
Decoder deepseek_v32(const Config& config) {
  return {latent_attention(config, Indexer(config, Pairing::HalfSplit)), deepseek_v3(config).feed_forward};
}

}  // namespace minke::models
