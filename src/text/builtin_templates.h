#pragma once

#include <string_view>

namespace minke {

// The chat template of a model that is published without one, by config.json's model_type. Empty for all others.
std::string_view builtin_template(std::string_view model_type);

}  // namespace minke
