#include "models/architectures.h"

namespace minke::models {

// Only the language model, which is DeepSeek-V3's.
Decoder kimi_k25(const Config& config) {
  Decoder decoder = deepseek_v3(config);
  decoder.prefix = "language_model.";
  decoder.spare_tensors = {"vision_tower.", "mm_projector."};
  return decoder;
}

}  // namespace minke::models
