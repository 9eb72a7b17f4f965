#include "base/system_files.h"

#include <algorithm>
#include <fstream>

#include "base/bytes.h"
#include "base/split.h"

namespace minke {

namespace fs = std::filesystem;

std::string system_text(const fs::path& path) {
  std::ifstream file(path);
  std::string text;
  std::getline(file, text, '\0');
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::optional<uint64_t> amount_in(const fs::path& path, size_t word) {
  const std::string text = system_text(path);
  const auto words = split_any(text, " \n");
  const auto value = word < words.size() ? parse_size(words[word]) : std::nullopt;
  return value && *value >= 0 ? std::optional<uint64_t>(*value) : std::nullopt;
}

uint64_t amount_after(std::string_view text, std::string_view key) {
  const auto words = split_any(text, " \t\n");
  const auto found = std::ranges::find(words, key);
  return words.end() - found >= 2 ? parse_size(found[1]).value_or(0) : 0;
}

std::vector<fs::path> system_entries(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries(fs::directory_iterator(folder, absent), fs::directory_iterator{});
  std::ranges::sort(entries);
  return entries;
}

}  // namespace minke
