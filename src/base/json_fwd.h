#pragma once

#include <nlohmann/json_fwd.hpp>

namespace minke {

// Key order matters to chat templates. The price is that finding a key is linear: iterate over large objects, and
// never fill one key by key from input.
using Json = nlohmann::ordered_json;

}  // namespace minke
