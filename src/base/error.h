#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace minke {

// Something that minke was given is at fault: a flag, a file or a request. It becomes exit status 2 before the server
// is up and a 400 afterwards. Every other exception is minke's own failure: exit status 1, or a 500.
class InputError : public std::runtime_error {
 public:
  // The message is one sentence that names the thing and the numbers.
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}

  template <class... Args>
  InputError with_fix(fmt::format_string<Args...> fix, Args&&... args) && {
    fix_ = fmt::format(fix, std::forward<Args>(args)...);
    return std::move(*this);
  }

  const std::string& fix() const { return fix_; }

 private:
  std::string fix_;
};

}  // namespace minke
