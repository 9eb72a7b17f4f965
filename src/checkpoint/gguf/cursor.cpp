#include "checkpoint/gguf/cursor.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/bytes.h"

namespace minke::gguf {
namespace {

constexpr uint64_t kMaxHeaderBytes = 128 * kMiB;  // the largest vocabularies take 12 MiB

}  // namespace

void Cursor::skip(uint64_t count, uint64_t bytes_each) {
  check_ahead(count, bytes_each);
  position_ += count * bytes_each;
  ahead_.remove_prefix(std::min<uint64_t>(count * bytes_each, ahead_.size()));
}

void Cursor::check_ahead(uint64_t count, uint64_t bytes_each) const {
  if (count > kMaxHeaderBytes || position_ + count * bytes_each > kMaxHeaderBytes) {
    file_.fail(fmt::format("a length at byte {} takes its header past the limit of {}", position_,
                           format_bytes(kMaxHeaderBytes)));
  }
  file_.require_bytes(position_ + count * bytes_each);
}

void Cursor::refill(uint64_t bytes) {
  check_ahead(bytes, 1);
  // The window grows because each read of a file on the hub is a request.
  const uint64_t wanted = std::max(bytes, std::clamp<uint64_t>(4 * window_.size(), 64 * kKiB, 2 * kMiB));
  window_.resize(std::min({wanted, file_.size() - position_, kMaxHeaderBytes - position_}));
  file_.read(position_, std::as_writable_bytes(std::span(window_)));
  ahead_ = window_;
}

}  // namespace minke::gguf
