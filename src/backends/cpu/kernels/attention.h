#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/arithmetic.h"
#include "program/cache.h"

namespace minke::cpu {

// Softmax restarts at each multiple of this position. Fixing where sums are cut makes them the same in any batch, and
// lets several threads share a long sequence.
inline constexpr int kSegmentTokens = 256;

// How many queries meet a segment of keys at once.
inline constexpr int kTileQueries = 64;

// A key, a value or a query in memory: its numbers, padded with zeros, and for an integer type a float scale.
struct VectorShape {
  // A rotated block, and the widest tile of any instruction set.
  static constexpr int kBlock = 64;

  CacheType type = CacheType::F32;
  int width = 0;

  bool scaled() const { return type == CacheType::Int16 || type == CacheType::Int8; }
  int padded() const { return round_up(width, kBlock); }
  size_t scale_offset() const { return padded() * (type == CacheType::F32 ? 4 : type == CacheType::Int8 ? 1 : 2); }
  size_t bytes() const { return scale_offset() + (scaled() && width > 0 ? sizeof(float) : 0); }

  // What this is multiplied by, and as: floats, or 16-bit integers, of which CPUs multiply twice as many at once.
  VectorShape factor() const { return {scaled() ? CacheType::Int16 : CacheType::F32, width}; }
};

// One position of one head: a key, then a value. A page holds its entries one after the other.
struct EntryShape {
  VectorShape key;
  VectorShape value;
  // The value is the start of the key as well. The two parts keep separate scales, as their sizes are unrelated.
  bool latent = false;

  static EntryShape of(const Cache& cache, CacheType type) {
    return {{type, cache.key_width - (cache.latent ? cache.value_width : 0)}, {type, cache.value_width}, cache.latent};
  }

  size_t bytes() const { return key.bytes() + value.bytes(); }
  size_t query_bytes() const { return key.factor().bytes() + (latent ? value.factor().bytes() : 0); }
};

// One thread's scratch for a segment.
struct Workspace {
  // The extra cache line keeps the rows in different cache sets.
  static constexpr int kScoreStride = kSegmentTokens + 16;

  // A panel is a block of keys, or a block of each value.
  static size_t floats(const EntryShape& shape) {
    const size_t lines = std::max({shape.key.padded(), shape.value.padded(), kSegmentTokens});
    return kTileQueries * kScoreStride + lines * VectorShape::kBlock;
  }

  float* scores(int query) const { return memory + query * kScoreStride; }
  float* panel() const { return scores(kTileQueries); }

  float* memory = nullptr;
};

// Some queries, and one segment of one head's entries.
struct Segment {
  EntryShape shape;
  // As many as the last query sees. Any after those are needed next, and are fetched meanwhile.
  std::span<const std::byte* const> entries;
  const std::byte* queries = nullptr;  // prepared, and shape.query_bytes() apart
  std::span<const int> visible;        // per query, how many of the entries it sees; never falling
  Workspace workspace;
};

// Of a softmax that is not yet divided: the largest score, and the sum of 2^(score - peak).
struct SoftmaxState {
  float peak = 0;
  float total = 0;
};

// No result depends on the other queries of a call.
struct AttentionKernels {
  void (*encode)(const VectorShape& shape, const float* numbers, std::byte* vector);
  // Writes the padding too.
  void (*decode)(const VectorShape& shape, const std::byte* vector, float* numbers);
  // Scores are multiplied by `scale`.
  void (*prepare_query)(const EntryShape& shape, const float* numbers, float scale, std::byte* query);

  // Per query, the undivided softmax and its sum of padded values. For a query that sees no key they mean nothing.
  void (*attend)(const Segment& segment, SoftmaxState* states, float* mixed);
  // Folds one segment's results into those of the segments before it.
  void (*merge)(SoftmaxState& state, std::span<float> mixed, const SoftmaxState& added_state, const float* added);
  // Turns a merged sum into the result.
  void (*finish)(const VectorShape& value, const SoftmaxState& state, float* mixed);

  // Adds to each of kSegmentTokens totals the sum of weight * max(score, 0) over the queries. NaN becomes infinity.
  void (*rate)(const Segment& segment, const float* weights, float* totals);
};

}  // namespace minke::cpu
