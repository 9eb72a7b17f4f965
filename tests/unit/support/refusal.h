#pragma once

#include <string>

#include "base/error.h"

namespace minke {

// The message and the fix of the InputError that `action` throws.
template <class Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what() + (error.fix().empty() ? "" : " fix: " + error.fix());
  }
  return "(accepted)";
}

}  // namespace minke
