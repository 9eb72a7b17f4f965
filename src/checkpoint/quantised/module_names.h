#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

struct pcre2_real_code_8;

namespace minke::quantised {

// A config's list of modules.
class ModuleNames {
 public:
  // An entry that starts with "re:" is a regex for the start of a name. Throws an InputError if it is not valid.
  explicit ModuleNames(const std::vector<std::string>& entries);

  bool contains(std::string_view module) const;
  // Also if an entry is some of the name's components, such as "mlp.gate".
  bool contains_part_of(std::string_view module) const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_set<std::string, Hash, std::equal_to<>> names_;
  std::shared_ptr<pcre2_real_code_8> patterns_;
};

}  // namespace minke::quantised
