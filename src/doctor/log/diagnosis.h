#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace minke::doctor {

struct Evidence {
  uint64_t line = 0;
  std::string text;  // safe to print
};

struct Failure {
  std::string_view id;
  std::string_view title;
  std::string cause;
  std::string fix;
  std::vector<Evidence> evidence;  // the line that shows it, then those that bear it out
  std::optional<int> rank;
  std::string_view during;  // the stage, if it is known
  bool survived = false;    // the server carried on afterwards
};

struct Diagnosis {
  std::vector<Failure> failures;  // the first real one, then what else may matter
  uint64_t follow_on_lines = 0;

  bool recognised() const;
};

// Reads a log of SGLang or minke once, in constant memory. `read` returns the next bytes, or none at the end.
Diagnosis diagnose(const std::function<std::string_view()>& read);

// The same for a file, or for standard input if `path` is "-". Throws an InputError if it cannot be read.
Diagnosis diagnose_file(const std::string& path);

}  // namespace minke::doctor
