#pragma once

#include <string_view>

namespace minke {

std::string_view version();

}  // namespace minke
