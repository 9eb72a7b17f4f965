#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace minke {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// Such as "512 B" or "631.4 GiB".
std::string format_bytes(uint64_t bytes);

// A finite number that fills the whole text.
std::optional<double> parse_number(std::string_view text);

// A whole number, however it is written ("10000", "1e4", "10000.0"), with an optional suffix: k, M, G or T for powers
// of 1000, and Ki, Mi, Gi or Ti for powers of 1024.
std::optional<int64_t> parse_size(std::string_view text);

}  // namespace minke
