#include "text/jinja/template.h"

#include "base/error.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace minke::jinja {
namespace {

// The inner layers give only the cause, which the template itself may have worded.
[[noreturn]] void fail_at_line(std::string_view what, int line, std::string_view cause) {
  const bool has_full_stop = cause.ends_with('.') || cause.ends_with('!') || cause.ends_with('?');
  throw InputError("The chat template {} at line {}: {}{}", what, line, cause, has_full_stop ? "" : ".");
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    throw InputError("The chat template has {} bytes, and the limit is {}.", source.size(), kMaxSourceBytes);
  }
  int line = 1;
  try {
    program_ = parse(source, line);
  } catch (const InputError& error) {
    fail_at_line("cannot be parsed", line, error.what());
  }
}

MarkedText Template::render(const Dict& variables, const Budget&) const {
  int line = 1;
  try {
    return run(program_, variables, line);
  } catch (const InputError& error) {
    fail_at_line("stopped", line, error.what());
  }
}

}  // namespace minke::jinja
