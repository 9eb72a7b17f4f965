#pragma once

#include "checkpoint/config.h"
#include "models/decoder.h"

// One file each. Defaults for absent keys are those of transformers.
namespace minke::models {

Decoder llama(const Config& config);
Decoder qwen2(const Config& config);
Decoder qwen3(const Config& config);
Decoder qwen3_moe(const Config& config);
Decoder deepseek_v2(const Config& config);
Decoder deepseek_v3(const Config& config);
Decoder deepseek_v32(const Config& config);
Decoder glm_moe_dsa(const Config& config);
Decoder kimi_k25(const Config& config);

}  // namespace minke::models
