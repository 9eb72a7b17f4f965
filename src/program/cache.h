#pragma once

#include <string_view>

namespace minke {

// How keys and values are held. The integer types have a scale for each head of each position.
enum class CacheType {
  F32,
  BF16,
  Int16,  // finer than BF16, and CPUs multiply it twice as fast
  Int8,   // rotated first, as int8 weights are, so that an outlier does not set the scale
};

std::string_view cache_type_name(CacheType type);

// What one layer remembers of a position.
struct Cache {
  int heads = 0;
  int key_width = 0;
  int value_width = 0;  // 0 for an indexer's keys
  bool latent = false;  // the value is the start of the key, and is not stored again
};

}  // namespace minke
