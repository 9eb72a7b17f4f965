#pragma once

#include <optional>
#include <span>

#include "backends/cpu/machine.h"

// What both kinds of attention do to a single head.
namespace minke::cpu {

// How many queries meet a segment of keys at once.
inline constexpr int kTileQueries = 48;

void rotate(const Machine& machine, const Rotation& rotation, int row, float* head);

// Without a norm, this copies.
void normalise(const Machine& machine, const std::optional<RmsNorm>& norm, std::span<const float> in, float* out);

// Scales the first `width` numbers of a query, and zeroes its padding.
void finish_query(const Machine& machine, std::span<float> query, int width, float scale);

// One position in one head's part of a page. Padding is never written.
class Slot {
 public:
  Slot(const PageShape& shape, std::byte* page, int index) : shape_(shape), page_(page), index_(index) {}
  Slot(const Machine& machine, CacheId cache, const SequenceRun& run, int position, int head);

  void write_key(std::span<const float> key, size_t first = 0) const;
  void write_value(std::span<const float> value, size_t first = 0) const;
  void read_value(std::span<float> value) const;

 private:
  std::byte* value_bytes() const;

  PageShape shape_;
  std::byte* page_;
  int index_;
};

// Folds one segment's undivided softmax into that of the segments before it.
void merge_softmax(const Machine& machine, SoftmaxState& state, std::span<float> mixed, const SoftmaxState& added_state,
                   const float* added);

void finish_softmax(const Machine& machine, const SoftmaxState& state, std::span<float> mixed);

}  // namespace minke::cpu
