#pragma once

#include "base/json_fwd.h"
#include "options/settings.h"

namespace minke {

// One flat object with every honoured flag under its snake_case name, for /server_info. Keys are left out.
Json flag_values(const Settings& settings);

}  // namespace minke
