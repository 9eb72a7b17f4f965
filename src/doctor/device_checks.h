#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "base/gpus.h"
#include "doctor/finding.h"

namespace minke::doctor {

// Replaces the NVIDIA GPUs with what nvidia-smi says of them, since sysfs has neither their names nor their memory and
// shows those of other containers. Returns a finding if it is installed and fails.
std::optional<Finding> ask_nvidia_driver(std::vector<Gpu>& gpus);

// Judges the GPUs, the RDMA devices and what joins them, from the files under `root`.
std::vector<Finding> check_devices(std::span<const Gpu> gpus, const std::filesystem::path& root);

}  // namespace minke::doctor
