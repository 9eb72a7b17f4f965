#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "text/jinja/value.h"

namespace minke::jinja {

// Brings input into a rendering, whose budget grows with it. `marked` marks every string and key.
Value import_json(const Json& json, bool marked = false);

// Parses a string. If any of it is marked, all of the result is. Throws an InputError that names `what`.
Value parse_json_value(const Value& text, std::string_view what);

}  // namespace minke::jinja
