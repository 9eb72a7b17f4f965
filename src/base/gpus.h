#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace minke {

inline constexpr std::string_view kNvidia = "NVIDIA";
inline constexpr std::string_view kMooreThreads = "Moore Threads";

struct Gpu {
  std::string vendor;         // NVIDIA, AMD, Moore Threads or Ascend
  std::string name;           // empty if unknown
  std::string driver;         // its version; empty if no driver is loaded
  uint64_t memory_bytes = 0;  // 0 if unknown
};

// The accelerators on the PCI bus, from the sysfs under `root`. No driver is asked, so this is quick and cannot hang.
std::vector<Gpu> list_gpus(const std::filesystem::path& root);

}  // namespace minke
