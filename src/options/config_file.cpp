#include "options/config_file.h"

#include <algorithm>

#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "options/flag_values.h"

namespace minke {
namespace {

constexpr size_t kMostBytes = kMiB;
constexpr int kMostDepth = 32;

bool is_plain(const YAML::Node& node) { return node.IsScalar() && node.Tag() == "?"; }

std::optional<bool> truth_of(const YAML::Node& node) {
  bool truth = false;
  // A lone y or n is a letter to Python's YAML too.
  if (is_plain(node) && node.Scalar().size() > 1 && YAML::convert<bool>::decode(node, truth)) return truth;
  return std::nullopt;
}

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {}

  ConfigEntry entry(const YAML::Node& key, const YAML::Node& value) {
    ConfigEntry entry{.flag = text(key), .truth = truth_of(value)};
    std::ranges::replace(entry.flag, '_', '-');
    if (!entry.flag.starts_with("--")) entry.flag.insert(0, "--");
    if (value.IsSequence()) {
      for (const YAML::Node& item : value) entry.values.push_back(text(item));
    } else if (!value.IsNull()) {
      entry.values.push_back(text(value));
    }
    return entry;
  }

 private:
  std::string text(const YAML::Node& node) {
    charge(node, 0);
    return node.IsScalar() ? node.Scalar() : json(node, 0);
  }

  std::string json(const YAML::Node& node, int depth) {
    charge(node, depth);
    if (node.IsNull()) return "null";
    if (const auto truth = truth_of(node)) return fmt::to_string(*truth);
    if (const auto number = parse_number(node.Scalar()); number && is_plain(node)) return fmt::to_string(*number);
    if (node.IsScalar()) return json_string(node.Scalar());
    std::vector<std::string> items;
    for (const auto& item : node) {
      if (node.IsMap()) charge(item.first, depth);
      items.push_back(node.IsMap() ? json_string(item.first.Scalar()) + ":" + json(item.second, depth + 1)
                                   : json(item, depth + 1));
    }
    return node.IsMap() ? fmt::format("{{{}}}", fmt::join(items, ",")) : fmt::format("[{}]", fmt::join(items, ","));
  }

  // Aliases can make a small file endless.
  void charge(const YAML::Node& node, int depth) {
    bytes_ += 1 + node.Scalar().size();
    if (depth > kMostDepth) throw InputError("{} is nested more than {} deep.", path_, kMostDepth);
    if (bytes_ > kMostBytes) throw InputError("{} expands to more than {}.", path_, format_bytes(kMostBytes));
  }

  const std::string& path_;
  size_t bytes_ = 0;
};

YAML::Node load(const std::string& path) {
  std::error_code unknown;
  if (const auto bytes = std::filesystem::file_size(path, unknown); !unknown && bytes > kMostBytes) {
    throw InputError("{} is larger than the {} that --config reads.", path, format_bytes(kMostBytes));
  }
  try {
    return YAML::Load(read_file(path));
  } catch (const YAML::ParserException& error) {
    throw InputError("{} is not valid YAML at line {}: {}.", path, error.mark.line + 1, error.msg);
  }
}

}  // namespace

std::vector<ConfigEntry> read_config_file(const std::string& path) {
  const YAML::Node root = load(path);
  if (!root.IsMap() && !root.IsNull()) {
    throw InputError("{} must map the names of flags to their values.", path)
        .with_fix("write lines such as 'context-length: 8192'.");
  }
  Reader reader(path);
  std::vector<ConfigEntry> entries;
  for (const auto& member : root) {
    ConfigEntry entry = reader.entry(member.first, member.second);
    if (!entry.values.empty()) entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace minke
