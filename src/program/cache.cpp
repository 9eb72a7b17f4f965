#include "program/cache.h"

#include <array>
#include <utility>

namespace minke {

std::string_view cache_type_name(CacheType type) {
  return std::array{"float32", "bfloat16", "int16", "int8"}[std::to_underlying(type)];
}

}  // namespace minke
