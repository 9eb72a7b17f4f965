#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "doctor/finding.h"

namespace minke::doctor {

// The file or folder that `model` names, or its place in the hub's cache; without one, that cache. Throws an
// InputError if the model is not on this machine.
std::filesystem::path storage_of(const std::optional<std::string>& model);

// Times reading from the disk under `place` for a few seconds: from the largest file there, or else from a nameless one
// that is written for the purpose.
Finding check_storage(const std::filesystem::path& place);

Finding judge_storage(const std::filesystem::path& place, double bytes_per_second);

}  // namespace minke::doctor
