#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "options/settings.h"

namespace minke {

// One flat object with every honoured flag under its snake_case name, for /server_info. Keys are left out.
Json flag_values(const Settings& settings);

// Throws an InputError that names the flag.
void check_json_object(std::string_view text, std::string_view flag);

// With its quotes and escapes.
std::string json_string(std::string_view text);

}  // namespace minke
