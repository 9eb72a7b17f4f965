#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace minke::doctor {

struct LogLine {
  std::string_view text;   // not empty, trimmed, and without control characters or terminal sequences
  uint64_t number = 1;     // as grep -n counts, so the redrawings of a progress bar share one
  bool continued = false;  // a further piece of a very long line, which overlaps the piece before
};

// Cuts a stream of bytes into lines, in constant memory.
class LineSplitter {
 public:
  explicit LineSplitter(std::function<void(const LogLine&)> take) : take_(std::move(take)) {}

  void feed(std::string_view bytes);
  void finish() { end_line(); }

 private:
  enum class Within { Text, Escape, ControlSequence, Command };

  size_t append_text(std::string_view bytes);
  void feed_special(char byte);
  void deliver() const;
  void end_line();

  std::function<void(const LogLine&)> take_;
  std::string text_;
  uint64_t number_ = 1;
  bool continued_ = false;
  Within within_ = Within::Text;
};

// A few hundred bytes of a line around `offset`, as valid UTF-8 that cannot drive a terminal or reorder what it shows.
std::string excerpt(std::string_view line, size_t offset);

}  // namespace minke::doctor
