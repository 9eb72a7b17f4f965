#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "checkpoint/weight_file.h"

namespace minke::gguf {

// Reads on through a file's header. It throws before it would pass the end of the file or the limit of a header, so no
// length from the file is acted on unchecked.
class Cursor {
 public:
  Cursor(const WeightFile& file, uint64_t position) : file_(file), position_(position) {}

  const WeightFile& file() const { return file_; }
  uint64_t position() const { return position_; }

  template <class T>
  T read() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  // Valid until the next call.
  std::string_view read_text() { return take(read<uint64_t>()); }

  void skip(uint64_t count, uint64_t bytes_each);

 private:
  std::string_view take(uint64_t bytes) {
    if (bytes > ahead_.size()) refill(bytes);
    const std::string_view taken = ahead_.substr(0, bytes);
    ahead_.remove_prefix(bytes);
    position_ += bytes;
    return taken;
  }

  void check_ahead(uint64_t count, uint64_t bytes_each) const;
  void refill(uint64_t bytes);

  const WeightFile& file_;
  uint64_t position_;
  std::string window_;
  std::string_view ahead_;  // the part of the window from position_ on
};

}  // namespace minke::gguf
