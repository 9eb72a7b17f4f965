#include "checkpoint/quantised/module_names.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"
#include "base/split.h"

namespace minke::quantised {

ModuleNames::ModuleNames(const std::vector<std::string>& entries) {
  std::string choices;
  for (const std::string& entry : entries) {
    if (entry.starts_with("re:")) {
      choices += fmt::format("{}(?:{})", choices.empty() ? "" : "|", entry.substr(3));
    } else {
      names_.insert(entry);
    }
  }
  if (choices.empty()) return;

  const std::string pattern = "(*LIMIT_MATCH=20000)" + choices;
  int error = 0;
  size_t offset = 0;
  patterns_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_ANCHORED, &error,
                                &offset, nullptr),
                  pcre2_code_free);
  if (!patterns_) throw InputError("quantization_config names modules by a regex that is not valid: {:.200}.", choices);
  pcre2_jit_compile(patterns_.get(), PCRE2_JIT_COMPLETE);
}

bool ModuleNames::contains(std::string_view module) const {
  if (names_.contains(module)) return true;
  if (!patterns_) return false;
  pcre2_match_data* data = pcre2_match_data_create(1, nullptr);
  const int result =
      pcre2_match(patterns_.get(), reinterpret_cast<PCRE2_SPTR>(module.data()), module.size(), 0, 0, data, nullptr);
  pcre2_match_data_free(data);
  if (result < PCRE2_ERROR_NOMATCH) {
    throw InputError("quantization_config names modules by a regex that takes too long on {}.", module);
  }
  return result >= 0;
}

bool ModuleNames::contains_part_of(std::string_view module) const {
  if (contains(module)) return true;
  if (names_.empty()) return false;
  const std::vector<std::string_view> parts = split_any(module, ".");
  for (size_t first = 0; first < parts.size(); ++first) {
    for (size_t last = first; last < parts.size(); ++last) {
      if (names_.contains(std::string_view(parts[first].begin(), parts[last].end()))) return true;
    }
  }
  return false;
}

}  // namespace minke::quantised
