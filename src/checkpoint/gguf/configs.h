#pragma once

#include <string_view>

#include "checkpoint/config.h"
#include "checkpoint/gguf/checkpoint.h"

namespace minke::gguf {

// The config.json that the model was converted from, with its keys replaced by those of `overrides`.
Config model_config(const Checkpoint& checkpoint, std::string_view overrides);

// Its generation_config.json: end tokens and sampling defaults.
Config generation_config(const Checkpoint& checkpoint);

// The widths of one head.
struct HeadWidths {
  int key = 0;
  int rotated = 0;  // of the key's numbers
  int value = 0;
};

HeadWidths head_widths(const Checkpoint& checkpoint);

}  // namespace minke::gguf
