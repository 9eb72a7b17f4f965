#pragma once

#include <string>
#include <string_view>

namespace minke::doctor {

enum class Verdict {
  Ok,
  Note,     // worth knowing, and often meant
  Warning,  // costs much speed, or will stop something from working
};

struct Finding {
  std::string_view check;  // stable, for scripts; docs/troubleshooting.md lists them
  Verdict verdict = Verdict::Ok;
  std::string message;
  std::string fix;  // empty only if the verdict is Ok
};

}  // namespace minke::doctor
