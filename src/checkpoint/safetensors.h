#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/tensor.h"

namespace minke {

inline constexpr const char* kSafetensorsFile = "model.safetensors";
inline constexpr const char* kSafetensorsIndex = "model.safetensors.index.json";

// Whether joining `name` to a folder gives a path inside that folder.
bool stays_inside_folder(std::string_view name);

// The files that hold the weights, whether present or not: the single file if the folder has it, and otherwise the
// shards that its index names, under the usual names or msModelSlim's. Empty if it has neither.
std::vector<std::string> safetensors_file_names(const std::filesystem::path& folder);

// Checks every header and length. Throws an InputError that names the file at fault.
std::unique_ptr<TensorFiles> open_safetensors(const std::filesystem::path& folder);
std::unique_ptr<TensorFiles> open_safetensors(const std::filesystem::path& folder,
                                              const std::vector<std::string>& names);

}  // namespace minke
