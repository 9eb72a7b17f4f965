#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/weight_store.h"
#include "program/row_table.h"

namespace minke::cpu {

// How a backend computes, whatever the program.
struct Setup {
  const Kernels& kernels;
  std::vector<Team> teams;
  bool deterministic = false;

  int threads() const;
};

// What the stages of a program share: where its weights, buffers and caches lie, the threads, and the current step.
class Machine {
 public:
  // Places the weights first, and then everything else. While only measuring, `memory` is empty and `pool` null.
  Machine(const Program& program, const StepLimits& limits, const Setup& setup, ThreadPool* pool, Carver& memory);

  // Of one page of every cache.
  static size_t page_bytes(const Program& program);

  const Program& program;
  const StepLimits limits;
  const Kernels& kernels;
  const int threads;
  const bool deterministic;
  const WeightStore weights;

  std::span<float> at(const Value& value, int row) const {
    const auto& [first, stride] = buffers_[value.buffer];
    return {first + row * stride + value.offset, static_cast<size_t>(value.width)};
  }

  // Of one head's part of a page.
  size_t head_bytes(CacheId cache) const { return caches_[cache].head_bytes; }
  std::byte* page(CacheId cache, PageId page, int head) const {
    return caches_[cache].first + (size_t{1} * head * limits.pages + page) * head_bytes(cache);
  }

  // `numbers` start at the bias's element `first`.
  void add_bias(std::span<float> numbers, std::optional<WeightId> bias, int first = 0) const {
    if (bias) kernels.blend(numbers, 1, weights.vector(*bias) + first, 1);
  }

  void normalise(const RmsNorm& norm, std::span<const float> in, float* out) const {
    kernels.rms_norm(in, weights.vector(norm.weight), norm.epsilon, out);
    add_bias({out, in.size()}, norm.bias);
  }

  void begin(Step& step);
  Step& step() const { return *step_; }
  std::span<const RowTable::Row> rows(const Value& value) const { return table_[program.buffers[value.buffer].rows]; }
  int row_count(const Value& value) const { return static_cast<int>(rows(value).size()); }

  // Calls body(task, thread) for each task.
  void parallel(int tasks, const auto& body) const { pool_->run(tasks, body); }

  // Calls body(row, thread) for each row, where a row is about `width` numbers' worth of light work.
  void parallel_rows(int rows, int width, const auto& body) const {
    constexpr int kTaskNumbers = 8192;
    const int per_task = std::max(divide_up(kTaskNumbers, width), rows / (8 * threads));
    parallel(divide_up(rows, per_task), [&](int task, int thread) {
      for (int row = task * per_task; row < std::min(rows, (task + 1) * per_task); ++row) body(row, thread);
    });
  }

 private:
  struct PlacedBuffer {
    float* first;
    size_t stride;
  };

  struct PlacedCache {
    std::byte* first;
    size_t head_bytes;
  };

  ThreadPool* pool_;
  std::vector<PlacedBuffer> buffers_;
  std::vector<PlacedCache> caches_;
  RowTable table_;
  Step* step_ = nullptr;
};

}  // namespace minke::cpu
