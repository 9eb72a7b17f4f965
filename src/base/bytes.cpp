#include "base/bytes.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include <fmt/format.h>

namespace minke {
namespace {

template <class Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string format_bytes(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / kKiB;
  size_t unit = 0;
  for (; value >= 1023.95; ++unit) value /= kKiB;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::optional<double> parse_number(std::string_view text) {
  const auto value = parse_whole_text<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<int64_t> parse_size(std::string_view text) {
  if (const auto exact = parse_whole_text<int64_t>(text)) return exact;

  constexpr std::array<std::pair<std::string_view, double>, 9> kSuffixes{{{"k", 1e3},
                                                                          {"M", 1e6},
                                                                          {"G", 1e9},
                                                                          {"T", 1e12},
                                                                          {"Ki", 0x1p10},
                                                                          {"Mi", 0x1p20},
                                                                          {"Gi", 0x1p30},
                                                                          {"Ti", 0x1p40},
                                                                          {"", 1}}};
  for (const auto& [suffix, scale] : kSuffixes) {
    if (!text.ends_with(suffix)) continue;
    const auto number = parse_number(text.substr(0, text.size() - suffix.size()));
    if (!number) break;
    // The product of 1.001 and 1000 is a rounding error away from whole.
    const double value = *number * scale;
    const double whole = std::round(value);
    if (std::abs(whole) <= 0x1p53 && std::abs(value - whole) <= std::abs(whole) * 0x1p-52) {
      return static_cast<int64_t>(whole);
    }
    break;
  }
  return std::nullopt;
}

}  // namespace minke
