#pragma once

#include <filesystem>
#include <string>

namespace minke {

// Throws an InputError that names the path and the cause.
std::string read_file(const std::filesystem::path& path);

// The same, less any byte order mark.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace minke
