#include "models/architectures.h"

namespace minke::models {

Decoder glm_moe_dsa(const Config& config) {
  return {latent_attention(config, Indexer(config, Pairing::Interleaved)), deepseek_v3(config).feed_forward};
}

}  // namespace minke::models
