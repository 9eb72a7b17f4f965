#pragma once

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

  struct Task {
    std::span<const RowTable::Row> rows;
    int first_row;
    int head;
    int thread;
  };

  std::byte* page(const Task& task, int index) const { return pages_[task.thread] + index * shape_.bytes(); }
  std::span<float> result(const Task& task, int row) const;
  void expand(const Task& task, int first_key, int count) const;
  void attend(const Task& task, int first_key, int first, int count) const;

  const op::LatentAttention& op_;
  const Machine& machine_;
  const Cache& cache_;
  int heads_;
  int plain_width_;
  int key_width_;
  int value_width_;
  PageShape shape_;
  size_t latent_stride_;
  PerThread<float> latents_;
  Operands operands_;  // kExpandedTogether latents per thread, for both projections
  PerThread<float> sums_;
  PerThread<std::byte> pages_;
  PerThread<float> queries_;
  PerThread<float> scores_;
  PerThread<float> mixed_;
  PerThread<SoftmaxState> states_;  // one per row; their undivided sums wait in the op's output
};

}  // namespace minke::cpu
