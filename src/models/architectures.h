#pragma once

#include "checkpoint/config.h"
#include "program/program.h"

// One file each. Defaults for absent keys are those of transformers.
namespace minke::models {

Program llama(const Config& config);
Program qwen2(const Config& config);
Program qwen3(const Config& config);
Program qwen3_moe(const Config& config);
Program deepseek_v2(const Config& config);
Program deepseek_v3(const Config& config);

}  // namespace minke::models
