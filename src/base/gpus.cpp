#include "base/gpus.h"

#include <array>

#include "base/system_files.h"

namespace minke {
namespace {

struct Maker {
  std::string_view name;
  std::string_view pci_vendor;
  std::string_view pci_class;  // how it starts
};

// The class tells these from the same makers' bridges, network cards and sound chips.
constexpr std::array kMakers{Maker{kNvidia, "0x10de", "0x03"}, Maker{"AMD", "0x1002", "0x03"},
                             Maker{"AMD", "0x1002", "0x12"}, Maker{kMooreThreads, "0x1ed5", "0x03"},
                             Maker{"Ascend", "0x19e5", "0x12"}};

std::string driver_version(const std::filesystem::path& device) {
  std::error_code unbound;
  if (!std::filesystem::exists(device / "driver", unbound)) return "";
  const std::string version = system_text(device / "driver/module/version");
  return version.empty() ? "unknown" : version;
}

}  // namespace

std::vector<Gpu> list_gpus(const std::filesystem::path& root) {
  std::vector<Gpu> gpus;
  for (const auto& device : system_entries(root / "sys/bus/pci/devices")) {
    const std::string vendor = system_text(device / "vendor");
    for (const Maker& maker : kMakers) {
      if (vendor != maker.pci_vendor || !system_text(device / "class").starts_with(maker.pci_class)) continue;
      gpus.push_back({.vendor = std::string(maker.name),
                      .name = system_text(device / "product_name"),
                      .driver = driver_version(device),
                      .memory_bytes = amount_in(device / "mem_info_vram_total").value_or(0)});
    }
  }
  return gpus;
}

}  // namespace minke
