#pragma once

#include <filesystem>
#include <vector>

#include "base/host.h"
#include "doctor/finding.h"

namespace minke::doctor {

// Judges the CPUs and the memory, from the facts and the proc and sys files under `root`.
std::vector<Finding> check_host(const HostFacts& host, const std::filesystem::path& root);

}  // namespace minke::doctor
