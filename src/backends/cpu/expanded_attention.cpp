#include "backends/cpu/expanded_attention.h"

#include <algorithm>
#include <array>

#include "backends/cpu/heads.h"

namespace minke::cpu {

ExpandedAttention::ExpandedAttention(const op::LatentAttention& op, const Machine& machine, Carver& scratch)
    : op_(op),
      machine_(machine),
      cache_(machine.program.caches[op.cache]),
      heads_(static_cast<int>(machine.program.weights[op.key_up].matrices.size())),
      plain_width_(machine.program.weights[op.key_up].rows),
      key_width_(op.query.width / heads_),
      value_width_(op.out.width / heads_),
      shape_(Machine::page_shape(machine.program, {.heads = 1, .key_width = key_width_, .value_width = value_width_})),
      latent_stride_(machine.page_shape(op.cache).key_stride),
      latents_(scratch.take_per_thread<float>(machine.threads, latent_stride_)),
      operands_(machine, scratch, op.value_up, size_t{kExpandedTogether} * machine.threads),
      sums_(scratch.take_per_thread<float>(machine.threads, kExpandedTogether * WeightStore::kSliceRows)),
      pages_(scratch.take_per_thread<std::byte>(machine.threads, kSegmentTokens / kPageTokens * shape_.bytes())),
      queries_(scratch.take_per_thread<float>(machine.threads, kTileQueries * shape_.key_stride)),
      scores_(scratch.take_per_thread<float>(machine.threads, kTileQueries * kSegmentTokens)),
      mixed_(scratch.take_per_thread<float>(machine.threads, kTileQueries * shape_.value_width)),
      states_(scratch.take_per_thread<SoftmaxState>(machine.threads, machine.limits.tokens)) {}

bool ExpandedAttention::is_cheaper(int rows, int keys) const {
  // Multiply-adds per head. One form projects every key and the other every query, by matrices of the same size.
  const double projection = 1.0 * cache_.value_width * (plain_width_ + value_width_);
  const double pairs = rows * (keys - rows / 2.0);
  const double expanded = keys * projection + pairs * (key_width_ + value_width_);
  const double absorbed = rows * projection + pairs * (cache_.key_width + cache_.value_width);
  return rows >= kTileQueries && expanded * round_up(heads_, machine_.threads) < absorbed * heads_;
}

void ExpandedAttention::run(int first_row, int end_row) const {
  const auto rows = machine_.rows(op_.out).subspan(first_row, end_row - first_row);
  const int count = end_row - first_row;
  const int keys = rows.back().position + 1;
  machine_.parallel(heads_, [&](int head, int thread) {
    const Task task{rows, first_row, head, thread};
    // Other stages use this memory too, and the padding must be finite.
    std::fill(page(task, 0), page(task, kSegmentTokens / kPageTokens), std::byte{});
    for (int segment = 0; segment < keys; segment += kSegmentTokens) {
      const int end_key = std::min(keys, segment + kSegmentTokens);
      for (int key = segment; key < end_key; key += kExpandedTogether) {
        expand(task, key, std::min(kExpandedTogether, end_key - key));
      }
      for (int row = std::max(0, segment - rows.front().position); row < count; row += kTileQueries) {
        attend(task, segment, row, std::min(kTileQueries, count - row));
      }
    }
    for (int row = 0; row < count; ++row) finish_softmax(machine_, states_[thread][row], result(task, row));
  });
}

std::span<float> ExpandedAttention::result(const Task& task, int row) const {
  return machine_.at(op_.out.columns(task.head * value_width_, value_width_), task.first_row + row);
}

void ExpandedAttention::expand(const Task& task, int first_key, int count) const {
  const auto slot = [&](int i) {
    const int key = (first_key + i) % kSegmentTokens;
    return Slot(shape_, page(task, key / kPageTokens), key % kPageTokens);
  };
  std::array<const std::byte*, kExpandedTogether> operands;
  for (int i = 0; i < count; ++i) {
    const std::span<float> latent(latents_[task.thread], latent_stride_);
    Slot(machine_, op_.cache, *task.rows.front().run, first_key + i, 0).read_value(latent);
    slot(i).write_key(latent.subspan(cache_.value_width, op_.rotation.angles.width), plain_width_);
    operands_.set(task.thread * kExpandedTogether + i, latent.first(cache_.value_width));
    operands[i] = operands_[task.thread * kExpandedTogether + i];
  }

  const auto project = [&](WeightId weight, int width, auto write) {
    for (int first = 0; first < width; first += WeightStore::kSliceRows) {
      const PackedMatrix slice = machine_.weights.slice(weight, task.head, first);
      const int stride = slice.shape.padded_rows();
      float* sums = sums_[task.thread];
      operands_.kernel().multiply(
          {.weights = slice, .columns = stride, .operands = std::span(operands).first(count), .sums = sums});
      for (int i = 0; i < count; ++i) (slot(i).*write)(std::span(sums + i * stride, slice.shape.rows), first);
    }
  };
  project(op_.key_up, plain_width_, &Slot::write_key);
  project(op_.value_up, value_width_, &Slot::write_value);
}

void ExpandedAttention::attend(const Task& task, int first_key, int first, int count) const {
  std::array<const std::byte*, kTileQueries> queries;
  std::array<int, kTileQueries> visible{};
  for (int i = 0; i < count; ++i) {
    const int row = task.first_row + first + i;
    const std::span<float> query(queries_[task.thread] + i * shape_.key_stride, shape_.key_stride);
    std::ranges::copy(machine_.at(op_.query.columns(task.head * key_width_, key_width_), row), query.begin());
    rotate(machine_, op_.rotation, row, &query[plain_width_]);
    finish_query(machine_, query, key_width_, op_.scale);
    queries[i] = reinterpret_cast<const std::byte*>(query.data());
    visible[i] = std::min(task.rows[first + i].position + 1 - first_key, kSegmentTokens);
  }
  std::array<const std::byte*, kSegmentTokens / kPageTokens> pages;
  for (int i = 0; i < std::ssize(pages); ++i) pages[i] = page(task, i);

  std::array<SoftmaxState, kTileQueries> states;
  machine_.kernels.attend({.shape = shape_,
                           .pages = pages,
                           .queries = std::span(queries).first(count),
                           .visible = visible.data(),
                           .scores = scores_[task.thread],
                           .states = states.data(),
                           .mixed = mixed_[task.thread]});
  for (int i = 0; i < count; ++i) {
    SoftmaxState& state = states_[task.thread][first + i];
    const float* mixed = mixed_[task.thread] + i * shape_.value_width;
    if (first_key > 0) {
      merge_softmax(machine_, state, result(task, first + i), states[i], mixed);
    } else {
      state = states[i];
      std::copy_n(mixed, value_width_, result(task, first + i).begin());
    }
  }
}

}  // namespace minke::cpu
