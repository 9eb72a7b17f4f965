#pragma once

#include <string_view>

#include "text/jinja/budget.h"
#include "text/jinja/syntax.h"

namespace minke::jinja {

// The part of Jinja that chat templates use, set up as transformers sets it up. It has no way to name a file, and what
// it does not support is an error. Any number of threads may render one at once.
class Template {
 public:
  static constexpr size_t kMaxSourceBytes = 1 << 20;

  // Both throw an InputError that gives the line and the cause.
  explicit Template(std::string_view source);
  // The caller opens the budget first, since importing the variables adds to it.
  MarkedText render(const Dict& variables, const Budget&) const;

 private:
  Block program_;
};

}  // namespace minke::jinja
