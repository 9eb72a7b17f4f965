#include "doctor/log/lines.h"

#include <algorithm>

#include "text/unicode.h"

namespace minke::doctor {
namespace {

constexpr size_t kPieceBytes = 8192;
constexpr size_t kOverlapBytes = 256;  // more than any phrase has
constexpr size_t kExcerptBytes = 400;
constexpr size_t kLeadingBytes = 120;

bool is_control(unsigned char byte) { return byte < 0x20 || byte == 0x7f; }

// C1 controls, marks of direction and separators of lines.
bool steers_display(char32_t code) {
  return (code >= 0x80 && code < 0xa0) || code == 0x61c || code == 0x200e || code == 0x200f ||
         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

void LineSplitter::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    if (within_ == Within::Text && !is_control(bytes.front())) {
      bytes.remove_prefix(append_text(bytes));
    } else {
      feed_special(bytes.front());
      bytes.remove_prefix(1);
    }
  }
}

size_t LineSplitter::append_text(std::string_view bytes) {
  bytes = bytes.substr(0, kPieceBytes);
  const size_t size = std::ranges::find_if(bytes, [](char byte) { return is_control(byte); }) - bytes.begin();
  text_.append(bytes, 0, size);
  if (text_.size() >= kPieceBytes) {
    deliver();
    text_.erase(0, text_.size() - kOverlapBytes);
    continued_ = true;
  }
  return size;
}

void LineSplitter::feed_special(char byte) {
  using enum Within;
  if (byte == '\n' || byte == '\r') {
    end_line();
    number_ += byte == '\n' ? 1 : 0;
  } else if (byte == '\x1b') {
    within_ = Escape;
  } else if (byte == '\0') {
    // Skipping these is all that ASCII saved as UTF-16 needs.
  } else if (within_ == Escape) {
    within_ = byte == '[' || byte == '(' ? ControlSequence : byte == ']' ? Command : Text;
  } else if ((within_ == ControlSequence && byte >= '@') || (within_ == Command && byte == '\a')) {
    within_ = Text;
  } else if (within_ == Text && byte == '\t') {
    append_text(" ");
  }
}

void LineSplitter::deliver() const {
  std::string_view text = text_;
  for (const std::string_view byte_order_mark : {"\xef\xbb\xbf", "\xff\xfe"}) {
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  }
  const size_t first = text.find_first_not_of(' ');
  if (first == std::string_view::npos) return;
  take_({text.substr(first, text.find_last_not_of(' ') + 1 - first), number_, continued_});
}

void LineSplitter::end_line() {
  deliver();
  text_.clear();
  continued_ = false;
  within_ = Within::Text;
}

std::string excerpt(std::string_view line, size_t offset) {
  const size_t from = line.size() > kExcerptBytes && offset > kLeadingBytes ? offset - kLeadingBytes : 0;
  std::string text = from > 0 ? "..." : "";
  for (line.remove_prefix(from); !line.empty() && text.size() < kExcerptBytes;) {
    const Utf8Char next = first_char(line);
    append_utf8(text, steers_display(next.code) ? kReplacementCharacter : next.code);
    line.remove_prefix(next.size);
  }
  return line.empty() ? text : text + "...";
}

}  // namespace minke::doctor
