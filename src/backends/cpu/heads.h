#pragma once

#include <array>
#include <optional>
#include <span>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/machine.h"

// What every kind of attention does to a single head.
namespace minke::cpu {

void rotate(const Machine& machine, const Rotation& rotation, int row, float* head);

// Without a norm, this copies.
void normalise(const Machine& machine, const std::optional<RmsNorm>& norm, std::span<const float> in, float* out);

// Writes an entry from its parts.
void encode_entry(const Machine& machine, const EntryShape& shape, const float* key, const float* value,
                  std::byte* entry);

// Finds a sequence's entries in one cache.
class CacheView {
 public:
  // Room for a segment and the one after it.
  using List = std::array<const std::byte*, 2 * kSegmentTokens>;

  CacheView(const Machine& machine, CacheId cache);

  const EntryShape& shape() const { return shape_; }

  std::byte* entry(const SequenceRun& run, int position, int head) const {
    return machine_.page(cache_, run.pages[position / kPageTokens], head) + position % kPageTokens * entry_bytes_;
  }

  // The entries from position `first`, which starts a page, to `end`, as far as the list has room.
  std::span<const std::byte* const> list(const SequenceRun& run, int head, int first, int end, List& list) const;

  void store(const RowTable::Row& row, int head, const float* key, const float* value) const {
    encode_entry(machine_, shape_, key, value, entry(*row.run, row.position, head));
  }

 private:
  const Machine& machine_;
  CacheId cache_;
  EntryShape shape_;
  size_t entry_bytes_;
};

// Calls body(first, count) for the fewest even tiles that `queries` can be cut into.
void for_query_tiles(int queries, const auto& body) {
  for (int first = 0, tiles = divide_up(queries, kTileQueries); tiles > 0; --tiles) {
    const int count = divide_up(queries - first, tiles);
    body(first, count);
    first += count;
  }
}

}  // namespace minke::cpu
