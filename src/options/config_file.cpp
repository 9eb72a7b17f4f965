#include "options/config_file.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include <fmt/ranges.h>
#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "options/flag_values.h"

namespace minke {
namespace {

constexpr size_t kMostBytes = kMiB;
constexpr int kMostDepth = 32;
constexpr const char* kExample = "write lines such as 'context-length: 8192'.";

bool is_plain(const YAML::Node& node) { return node.IsScalar() && node.Tag() == "?"; }

std::optional<bool> truth_of(const YAML::Node& node) {
  bool truth = false;
  // A lone y or n is a letter to Python's YAML too.
  if (is_plain(node) && node.Scalar().size() > 1 && YAML::convert<bool>::decode(node, truth)) return truth;
  return std::nullopt;
}

bool is_name(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '-'; });
}

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {}

  ConfigEntry entry(const YAML::Node& key, const YAML::Node& value) {
    ConfigEntry entry{.flag = text(key), .truth = truth_of(value)};
    std::ranges::replace(entry.flag, '_', '-');
    // yaml-cpp takes a last line such as `api-key=abc` for a key without a value.
    if (!is_name(entry.flag)) {
      throw InputError("Line {} of {} does not start with a flag's name, a colon and a space.", key.Mark().line + 1,
                       path_)
          .with_fix(kExample);
    }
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

// YAML::Load ignores what follows the first document, and YAML::LoadAll never returns from a stray comma.
bool goes_on_after_first_document(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YAML::Emitter unused;
  YAML::EmitFromEvents events(unused);
  parser.HandleNextDocument(events);
  return static_cast<bool>(parser);
}

YAML::Node load(const std::string& path) {
  std::error_code unknown;
  if (const auto bytes = std::filesystem::file_size(path, unknown); !unknown && bytes > kMostBytes) {
    throw InputError("{} is larger than the {} that --config reads.", path, format_bytes(kMostBytes));
  }
  std::string text = read_file(path);
  // yaml-cpp notices a quote that is never closed only if no line break ends the text.
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  try {
    if (!goes_on_after_first_document(text)) return YAML::Load(text);
    throw InputError("{} goes on after its first YAML document.", path)
        .with_fix("remove any '---' between the flags, and indent them all alike.");
  } catch (const YAML::ParserException& error) {
    // What follows a colon is quoted from the file, and may be a key.
    throw InputError("{} is not valid YAML at line {}: {}.", path, error.mark.line + 1,
                     error.msg.substr(0, error.msg.find(':')));
  }
}

}  // namespace

std::vector<ConfigEntry> read_config_file(const std::string& path) {
  const YAML::Node root = load(path);
  if (!root.IsMap() && !root.IsNull()) {
    throw InputError("{} must map the names of flags to their values.", path).with_fix(kExample);
  }
  Reader reader(path);
  std::vector<ConfigEntry> entries;
  for (const auto& member : root) entries.push_back(reader.entry(member.first, member.second));
  return entries;
}

}  // namespace minke
