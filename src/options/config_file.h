#pragma once

#include <optional>
#include <string>
#include <vector>

namespace minke {

// One key of a --config file, as a command line would give it.
struct ConfigEntry {
  std::string flag;
  std::vector<std::string> values;  // the items of a list, or else one value; a mapping becomes JSON
  std::optional<bool> truth;        // if the value is one of YAML's words for true or false
};

// A key that is null or an empty list has no values. Throws an InputError, which never quotes a value.
std::vector<ConfigEntry> read_config_file(const std::string& path);

}  // namespace minke
