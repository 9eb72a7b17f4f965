#pragma once

#include <string>

#include <gmock/gmock.h>

#include "base/error.h"

namespace minke {

inline auto refuses_with(const std::string& cause) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(cause));
}

}  // namespace minke
