#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// The names of an msModelSlim export's files. Older ones add the type, as in quant_model_weight_w8a8.safetensors.
namespace minke::modelslim {

inline constexpr const char* kDescription = "quant_model_description.json";
inline constexpr const char* kIndex = "quant_model_weights.safetensors.index.json";

inline bool is_description(std::string_view name) {
  return name.starts_with("quant_model_description") && name.ends_with(".json");
}

inline bool is_index(std::string_view name) {
  return name.starts_with("quant_model_weight") && name.ends_with(".safetensors.index.json");
}

inline bool is_shard(std::string_view name) {
  return name.starts_with("quant_model_weight") && name.ends_with(".safetensors");
}

// An unquantised MTP layer that was added afterwards, and may be missing from the index.
inline bool is_mtp_shard(std::string_view name) { return name.starts_with("mtp") && name.ends_with(".safetensors"); }

// In order. The folder need not exist.
inline std::vector<std::string> files_in(const std::filesystem::path& folder, bool (*kind)(std::string_view)) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    if (std::string name = entry.path().filename(); kind(name)) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace minke::modelslim
