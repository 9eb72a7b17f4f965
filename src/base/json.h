#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/json_fwd.h"

namespace minke {

inline constexpr size_t kMaxJsonDepth = 64;

// Parses in linear time. Throws an InputError that names `what` for bad syntax or nesting past kMaxJsonDepth.
Json parse_json(std::string_view text, std::string_view what);

Json read_json(const std::filesystem::path& path);

// Compact unless `indent` is given. Invalid UTF-8 becomes U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace minke
