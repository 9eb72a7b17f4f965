#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace minke {

// Text that remembers which of its bytes are untrusted. The marks travel beside the text through a chat template and
// into the tokenizer, so there is no escape sequence to forge.
class MarkedText {
 public:
  MarkedText() = default;
  explicit MarkedText(std::string bytes, bool marked = false);

  const std::string& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool any_marked(size_t begin, size_t end) const;

  void append(std::string_view bytes, bool marked = false);
  void append(const MarkedText& other, size_t begin, size_t end);
  MarkedText slice(size_t begin, size_t end) const;

 private:
  struct Range {
    size_t begin;
    size_t end;
  };

  void mark(size_t begin, size_t end);
  std::vector<Range>::const_iterator first_mark_past(size_t position) const;

  std::string bytes_;
  std::vector<Range> marks_;  // sorted, apart and not empty
};

}  // namespace minke
