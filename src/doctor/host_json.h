#pragma once

#include <filesystem>

#include "base/host.h"
#include "base/json_fwd.h"

namespace minke::doctor {

Json host_facts_json(const HostFacts& host);

// Reads what host_facts_json() wrote, or a user did. Throws an InputError that names a key that is absent or wrong.
HostFacts read_host_facts_file(const std::filesystem::path& path);

}  // namespace minke::doctor
