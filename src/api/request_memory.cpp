#include "api/request_memory.h"

#include <fmt/format.h>

#include "base/bytes.h"

namespace minke::api {

NoRoom NoRoom::ever(uint64_t needed, uint64_t bound) {
  return {413, fmt::format("The request needs at least {} of memory and this server can spare {}; send it in parts.",
                           format_bytes(needed), format_bytes(bound))};
}

Lease::~Lease() {
  if (all_) *all_ -= own_;
}

void Lease::grow(uint64_t bytes) {
  if (own_ + bytes > bound_) throw NoRoom::ever(own_ + bytes, bound_);
  if (all_->fetch_add(bytes) + bytes > bound_) {
    *all_ -= bytes;
    throw NoRoom(503, fmt::format("Other requests hold the {} of memory that this server can spare; try again shortly.",
                                  format_bytes(bound_)));
  }
  own_ += bytes;
}

}  // namespace minke::api
