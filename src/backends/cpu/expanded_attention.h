#pragma once

#include "backends/cpu/heads.h"
#include "backends/cpu/products.h"

namespace minke::cpu {

// Latent attention for many rows of one sequence. A task is one head: it turns a segment of latents into that head's
// own keys and values, which are far narrower than a latent, and lets all of the rows attend to them.
class ExpandedAttention {
 public:
  ExpandedAttention(const op::LatentAttention& op, const Machine& machine, Carver& scratch);

  // Than attending in the latent space, for the last `rows` of a sequence of `keys` positions.
  bool is_cheaper(int rows, int keys) const;

  void run(int first_row, int end_row) const;

 private:
  static constexpr int kExpandedTogether = 64;
  static constexpr int kLeastRows = 48;

  struct Task {
    std::span<const RowTable::Row> rows;
    int first_row;
    int head;
    int thread;
  };

  std::byte* entry(const Task& task, int key) const {
    return entries_[task.thread] + key % kSegmentTokens * shape_.bytes();
  }
  float* sum(const Task& task, size_t row) const { return totals_[task.thread] + row * shape_.value.padded(); }

  void read_queries(const Task& task) const;
  void expand(const Task& task, int first_key, int count) const;
  void attend(const Task& task, int first_key, int first, int count) const;

  const op::LatentAttention& op_;
  const Machine& machine_;
  const AttentionKernels& kernels_;
  CacheView cache_;
  int heads_;
  int plain_width_;
  EntryShape shape_;
  size_t expanded_stride_;
  PerThread<float> numbers_;
  Operands operands_;  // kExpandedTogether latents per thread, for both projections
  PerThread<float> sums_;
  PerThread<float> expanded_;  // kExpandedTogether keys, each followed by its value
  PerThread<std::byte> entries_;
  PerThread<float> workspaces_;
  PerThread<float> mixed_;
  // These have a place for every row.
  PerThread<std::byte> queries_;
  PerThread<SoftmaxState> states_;
  PerThread<float> totals_;
};

}  // namespace minke::cpu
