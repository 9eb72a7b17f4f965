#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reads of procfs and sysfs. Which files exist, and who may read them, depends on the kernel, its drivers and the
// container, so none of these fails.
namespace minke {

// Without its final newline. Empty if the file cannot be read.
std::string system_text(const std::filesystem::path& path);

// One word of the file. Nothing for "max" and -1, which mean no limit.
std::optional<uint64_t> amount_in(const std::filesystem::path& path, size_t word = 0);

// The number after the word `key`, or 0.
uint64_t amount_after(std::string_view text, std::string_view key);

// Sorted by name.
std::vector<std::filesystem::path> system_entries(const std::filesystem::path& folder);

}  // namespace minke
