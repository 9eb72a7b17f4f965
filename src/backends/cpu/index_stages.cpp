// The indexer of sparse attention, and writing its cache.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/cpu/heads.h"
#include "backends/cpu/stages.h"

namespace minke::cpu {
namespace {

// Whole numbers stand for floats in their order, so that the floats can be bisected.
float float_at(int64_t rank) { return std::copysign(std::bit_cast<float>(static_cast<int>(std::abs(rank))), rank); }

// Fills `chosen` with the positions of the best ratings, of which none is NaN.
void choose_best(const Kernels& kernels, std::span<const float> ratings, std::span<float> chosen) {
  const int wanted = static_cast<int>(chosen.size());
  int64_t enough = -std::bit_cast<int>(INFINITY);
  int64_t too_few = std::bit_cast<int>(INFINITY) + 1;
  int certain = 0;
  while (too_few - enough > 1 && certain < wanted) {
    const int64_t middle = std::midpoint(enough, too_few);
    const int count = kernels.tally_at_least(ratings, float_at(middle)).count;
    (count > wanted ? enough : too_few) = middle;
    if (count <= wanted) certain = count;
  }
  const float tied = float_at(enough);
  const float above = float_at(too_few);
  for (int position = 0, taken = 0, ties = wanted - certain; taken < wanted; ++position) {
    const bool best = ratings[position] >= above;
    const bool tie = ties > 0 && !best && ratings[position] >= tied;
    chosen[taken] = std::bit_cast<float>(position);
    taken += best || tie ? 1 : 0;
    ties -= tie ? 1 : 0;
  }
}

// A row's ratings are as long as its sequence, so rows go in rounds.
class ChooseKeysStage {
 public:
  ChooseKeysStage(const op::ChooseKeys& op, const Machine& machine, Carver& scratch)
      : op_(op),
        machine_(machine),
        kernels_(*machine.kernels.attention),
        cache_(machine, op.cache),
        round_rows_(std::min(machine.limits.tokens, std::max(kLeastRound, machine.threads))),
        stride_(machine.limits.context > op.out.width ? round_up(machine.limits.context, kSegmentTokens) : 0),
        round_(scratch.take<int>(round_rows_)),
        ratings_(scratch.take<float>(round_rows_ * stride_)),
        numbers_(scratch.take_per_thread<float>(machine.threads, cache_.shape().key.width)),
        queries_(scratch.take_per_thread<std::byte>(machine.threads, op.weights.width * cache_.shape().query_bytes())),
        workspaces_(scratch.take_per_thread<float>(machine.threads, Workspace::floats(cache_.shape()))) {}

  void operator()() const {
    int count = 0;
    for (int row = 0; row < machine_.row_count(op_.out); ++row) {
      if (keys_of(row) > op_.out.width) round_[count++] = row;
      if (count == round_rows_) run_round(std::exchange(count, 0));
    }
    if (count > 0) run_round(count);
  }

 private:
  static constexpr int kLeastRound = 16;

  int keys_of(int row) const { return machine_.rows(op_.out)[row].position + 1; }

  void run_round(int rows) const {
    const int pieces = divide_up(2 * machine_.threads, rows);
    machine_.parallel(rows * pieces, [&](int task, int thread) {
      const int row = round_[task / pieces];
      const int64_t segments = divide_up(keys_of(row), kSegmentTokens);
      const auto bound = [&](int piece) { return static_cast<int>(segments * piece / pieces) * kSegmentTokens; };
      const int first = bound(task % pieces);
      const int end = std::min(bound(task % pieces + 1), keys_of(row));
      if (first < end) rate(row, first, end, thread, ratings_ + task / pieces * stride_);
    });
    machine_.parallel(rows, [&](int i, int) {
      choose_best(machine_.kernels, std::span(ratings_ + i * stride_, keys_of(round_[i])),
                  machine_.at(op_.out, round_[i]));
    });
  }

  void rate(int row, int first, int end, int thread, float* ratings) const {
    const EntryShape& shape = cache_.shape();
    const std::span<const float> weights = machine_.at(op_.weights, row);
    for (int head = 0; head < std::ssize(weights); ++head) {
      std::copy_n(&machine_.at(op_.query, row)[head * shape.key.width], shape.key.width, numbers_[thread]);
      rotate(machine_, op_.rotation, row, numbers_[thread]);
      kernels_.prepare_query(shape, numbers_[thread], 1, queries_[thread] + head * shape.query_bytes());
    }
    CacheView::List list;
    std::array<int, kTileQueries> visible;
    for (int key = first; key < end; key += kSegmentTokens) {
      const auto entries = cache_.list(*machine_.rows(op_.out)[row].run, 0, key, end, list);
      visible.fill(std::min(end - key, kSegmentTokens));
      std::fill_n(ratings + key, kSegmentTokens, 0.0F);
      for_query_tiles(op_.weights.width, [&](int head, int heads) {
        kernels_.rate({.shape = shape,
                       .entries = entries,
                       .queries = queries_[thread] + head * shape.query_bytes(),
                       .visible = std::span(visible).first(heads),
                       .workspace = {workspaces_[thread]}},
                      &weights[head], ratings + key);
      });
    }
  }

  const op::ChooseKeys& op_;
  const Machine& machine_;
  const AttentionKernels& kernels_;
  CacheView cache_;
  int round_rows_;
  size_t stride_;
  int* round_;  // the rows of the current round
  float* ratings_;
  PerThread<float> numbers_;
  PerThread<std::byte> queries_;
  PerThread<float> workspaces_;
};

}  // namespace

Stage make_stage(const op::StoreIndexKey& op, const Machine& machine, Carver& scratch) {
  const auto keys = scratch.take_per_thread<float>(machine.threads, op.in.width);
  return for_each_row(machine, op.in, [&, keys, view = CacheView(machine, op.cache)](int row, int thread) {
    const std::span<const float> in = machine.at(op.in, row);
    const std::span<float> key(keys[thread], in.size());
    const float mean = std::reduce(in.begin(), in.end()) / static_cast<float>(in.size());
    std::ranges::transform(in, key.begin(), [mean](float x) { return x - mean; });
    normalise(machine, op.norm, key, key.data());
    rotate(machine, op.rotation, row, key.data());
    view.store(machine.rows(op.in)[row], 0, key.data(), nullptr);
  });
}

Stage make_stage(const op::ChooseKeys& op, const Machine& machine, Carver& scratch) {
  return ChooseKeysStage(op, machine, scratch);
}

}  // namespace minke::cpu
