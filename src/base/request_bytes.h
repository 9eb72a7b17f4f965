#pragma once

#include <cstdint>
#include <limits>

// What requests cost in memory, as measured. The plan makes room by these rules, and the API charges by them.
namespace minke {

// A sequence that waits or runs, with its connection.
constexpr uint64_t held_bytes(uint64_t token_ids) { return 3072 + 4 * token_ids; }

// A body while it is parsed, rendered and tokenized. Containers are its strings, lists and objects.
constexpr uint64_t parsing_bytes(uint64_t text_bytes, uint64_t values, uint64_t containers) {
  return 6 * text_bytes + 32 * values + 96 * containers;
}

// The most memory that requests may take.
struct RequestBounds {
  static constexpr uint64_t kNone = std::numeric_limits<int64_t>::max();

  uint64_t bodies = kNone;   // all that are arriving or wait to be parsed
  uint64_t parsing = kNone;  // each of the two large bodies that may be parsed at once
  uint64_t held = kNone;     // all sequences and their replies
};

}  // namespace minke
