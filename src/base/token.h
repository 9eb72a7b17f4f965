#pragma once

#include <cstdint>

namespace minke {

using TokenId = int32_t;

}  // namespace minke
