#include "doctor/device_checks.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include <fmt/ranges.h>
#include <sys/wait.h>

#include "base/bytes.h"
#include "base/split.h"
#include "base/system_files.h"

namespace minke::doctor {
namespace {

namespace fs = std::filesystem;
using enum Verdict;

bool is_present(const fs::path& path) {
  std::error_code hidden;
  return fs::exists(path, hidden);
}

std::string label(const Gpu& gpu) {
  return fmt::format("{}{}", gpu.name.empty() ? gpu.vendor + " device" : gpu.name,
                     gpu.memory_bytes > 0 ? fmt::format(" ({} MiB)", gpu.memory_bytes / kMiB) : "");
}

class DeviceChecks {
 public:
  DeviceChecks(std::span<const Gpu> gpus, const fs::path& root)
      : gpus_(gpus), root_(root), rdma_devices_(system_entries(root / "sys/class/infiniband")) {}

  std::vector<Finding> run() && {
    check_gpus();
    check_rdma();
    check_peer_memory();
    check_locked_memory();
    return std::move(findings_);
  }

 private:
  void add(std::string_view check, Verdict verdict, std::string message, std::string fix = "") {
    findings_.push_back({check, verdict, std::move(message), std::move(fix)});
  }

  bool has_module(std::string_view name) const { return is_present(root_ / "sys/module" / name); }

  void check_gpus() {
    constexpr int kCuda13Driver = 580;
    if (gpus_.empty()) return add("gpu", Ok, "There is no GPU, and minke needs none.");
    for (const Gpu& gpu : gpus_) {
      if (gpu.driver.empty()) {
        add("gpu", Warning, label(gpu) + " has no driver.",
            "install its maker's driver, and look at dmesg if it does not load.");
      } else {
        add("gpu", Ok, fmt::format("{}, driver {}.", label(gpu), gpu.driver));
      }
    }
    const auto nvidia = std::ranges::find(gpus_, kNvidia, &Gpu::vendor);
    if (nvidia == gpus_.end()) return;
    const std::string& driver = nvidia->driver;
    if (parse_size(driver.substr(0, driver.find('.'))).value_or(kCuda13Driver) < kCuda13Driver) {
      add("gpu", Note, fmt::format("Driver {} cannot run programs built for CUDA 13.", driver),
          "use builds for CUDA 12, or install driver 580 or later.");
    }
    const auto other = std::ranges::find_if(
        gpus_, [&](const Gpu& gpu) { return gpu.vendor == kNvidia && gpu.memory_bytes != nvidia->memory_bytes; });
    if (other != gpus_.end()) {
      add("gpu", Note,
          fmt::format("{} and {} differ in size, and SGLang sizes every rank by the smallest.", label(*nvidia),
                      label(*other)),
          "on cards of one model, compare their ECC modes with nvidia-smi -q -d ECC.");
    }
  }

  void check_rdma() {
    if (rdma_devices_.empty()) return add("rdma", Ok, "There is no RDMA device, and a single host needs none.");
    for (const fs::path& device : rdma_devices_) {
      for (const fs::path& port : system_entries(device / "ports")) {
        const std::string name = fmt::format("{} port {}", device.filename().string(), port.filename().string());
        if (const std::string state = system_text(port / "state"); state.ends_with(" ACTIVE")) {
          add("rdma", Ok,
              fmt::format("{} is active: {}, {}.", name, system_text(port / "link_layer"), system_text(port / "rate")));
        } else {
          add("rdma", Warning, fmt::format("{} is not active ({}).", name, state),
              "check its cable and the subnet manager, or leave it out of --disaggregation-ib-device.");
        }
      }
    }
    if (!is_present(root_ / "dev/infiniband")) {
      add("rdma", Warning, "/dev/infiniband is missing, so no program here can open these devices.",
          "modprobe ib_uverbs, and start a container with --device /dev/infiniband.");
    }
  }

  void check_peer_memory() {
    const auto has = [&](std::string_view vendor, std::string_view driver) {
      return has_module(driver) || std::ranges::contains(gpus_, vendor, &Gpu::vendor);
    };
    const size_t before = findings_.size();
    if (has(kNvidia, "nvidia") && !rdma_devices_.empty()) {
      check_peer_module(has_module("nv_peer_mem") ? "nv_peer_mem" : "nvidia_peermem");
    }
    if (has(kMooreThreads, "mtgpu")) {
      check_peer_module("mt_peermem");
      check_moore_threads_vendor_id();
    }
    if (findings_.size() == before) add("peer-memory", Ok, "No peer-memory module is needed.");
  }

  // What only RDMA needs is a warning only where there is some.
  Verdict rdma_verdict() const { return rdma_devices_.empty() ? Note : Warning; }

  void check_peer_module(std::string_view name) {
    if (has_module(name)) return add("peer-memory", Ok, fmt::format("{} is loaded.", name));
    add("peer-memory", rdma_verdict(),
        fmt::format("{} is not loaded, so registering GPU memory for RDMA can fail.", name),
        fmt::format("on the host, run modprobe {0}, and list {0} in /etc/modules-load.d.", name));
  }

  void check_moore_threads_vendor_id() {
    const std::string id = system_text(root_ / "sys/module/mtgpu/parameters/tp_pci_vender_id");
    if (list_contains("0x15b3 15b3 5555", lower_case(id))) {
      return add("peer-memory", Ok, "mtgpu's tp_pci_vender_id is Mellanox's, 0x15B3.");
    }
    add("peer-memory", rdma_verdict(),
        fmt::format("mtgpu's tp_pci_vender_id is {}, not 0x15B3, so RDMA registration fails or decode dies with an "
                    "illegal memory access. Reinstalling the driver erases this setting.",
                    id.empty() ? "unset" : id),
        "put `options mtgpu tp_pci_ob_enable=1 tp_pci_vender_id=0x15B3` in /etc/modprobe.d/mtgpu.conf, run "
        "update-initramfs -u, and reboot.");
  }

  void check_locked_memory() {
    const std::string limits = system_text(root_ / "proc/self/limits");
    // The line reads "Max locked memory SOFT HARD bytes", and "unlimited" is no number.
    const size_t line = std::min(limits.find("Max locked memory"), limits.size());
    const auto words = split_any(std::string_view(limits).substr(line), " ");
    const auto limit = words.size() > 3 ? parse_size(words[3]) : std::nullopt;
    if (!limit) return add("locked-memory", Ok, "Locked memory is unlimited.");
    const std::string message = fmt::format("Locked memory is limited to {}", format_bytes(*limit));
    if (rdma_devices_.empty()) return add("locked-memory", Ok, message + ", which matters only to RDMA.");
    add("locked-memory", Warning, message + ", and RDMA locks all that it registers.",
        "use ulimit -l unlimited, LimitMEMLOCK=infinity under systemd, or --ulimit memlock=-1 under Docker.");
  }

  std::span<const Gpu> gpus_;
  const fs::path& root_;
  std::vector<fs::path> rdma_devices_;
  std::vector<Finding> findings_;
};

}  // namespace

std::optional<Finding> ask_nvidia_driver(std::vector<Gpu>& gpus) {
  constexpr int kNotInstalled = 127;
  // In a process of its own, because a call into a wedged driver never returns.
  std::FILE* pipe = popen(  // NOLINT(bugprone-command-processor): the command is a constant
      "timeout -k 1 15 nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader,nounits 2>&1",
      "r");
  if (pipe == nullptr) return std::nullopt;
  std::array<char, 8192> buffer{};
  const std::string_view output(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), pipe));
  const int status = pclose(pipe);
  if (WEXITSTATUS(status) == kNotInstalled) return std::nullopt;

  const auto lines = split_any(output, "\n");
  if (status != 0) {
    if (!std::ranges::contains(gpus, kNvidia, &Gpu::vendor)) return std::nullopt;
    return Finding{"gpu", Warning,
                   fmt::format("nvidia-smi fails: {:.200}", lines.empty() ? "it does not answer." : lines[0]),
                   "reboot if the driver has been upgraded, and look for Xid errors in dmesg."};
  }
  std::erase_if(gpus, [](const Gpu& gpu) { return gpu.vendor == kNvidia; });
  for (const std::string_view line : lines) {
    const auto fields = split_any(line, ",");
    if (fields.size() != 3) continue;
    gpus.push_back({std::string(kNvidia), std::string(fields[0]), std::string(fields[1].substr(1)),
                    parse_size(fields[2].substr(1)).value_or(0) * kMiB});
  }
  return std::nullopt;
}

std::vector<Finding> check_devices(std::span<const Gpu> gpus, const fs::path& root) {
  return DeviceChecks(gpus, root).run();
}

}  // namespace minke::doctor
