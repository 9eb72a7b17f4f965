#include "backends/cpu/expanded_attention.h"

#include <algorithm>
#include <array>

namespace minke::cpu {
namespace {

// Expanded entries do not last, so they take the form that is multiplied.
EntryShape expanded_shape(const op::LatentAttention& op, const EntryShape& cached, int heads) {
  const CacheType type = cached.key.factor().type;
  return {{type, op.query.width / heads}, {type, op.out.width / heads}};
}

}  // namespace

ExpandedAttention::ExpandedAttention(const op::LatentAttention& op, const Machine& machine, Carver& scratch)
    : op_(op),
      machine_(machine),
      kernels_(*machine.kernels.attention),
      cache_(machine, op.cache),
      heads_(static_cast<int>(machine.program.weights[op.key_up].matrices.size())),
      plain_width_(machine.program.weights[op.key_up].rows),
      shape_(expanded_shape(op, cache_.shape(), heads_)),
      expanded_stride_(shape_.key.width + shape_.value.width),
      numbers_(scratch.take_per_thread<float>(machine.threads,
                                              std::max(cache_.shape().value.padded(), shape_.key.padded()))),
      operands_(machine, scratch, op.value_up, size_t{kExpandedTogether} * machine.threads),
      sums_(scratch.take_per_thread<float>(machine.threads, kExpandedTogether * WeightStore::kSliceRows)),
      expanded_(scratch.take_per_thread<float>(machine.threads, kExpandedTogether * expanded_stride_)),
      entries_(scratch.take_per_thread<std::byte>(machine.threads, kSegmentTokens * shape_.bytes())),
      workspaces_(scratch.take_per_thread<float>(machine.threads, Workspace::floats(shape_))),
      mixed_(scratch.take_per_thread<float>(machine.threads, kTileQueries * shape_.value.padded())),
      queries_(scratch.take_per_thread<std::byte>(machine.threads, machine.limits.tokens * shape_.query_bytes())),
      states_(scratch.take_per_thread<SoftmaxState>(machine.threads, machine.limits.tokens)),
      totals_(
          scratch.take_per_thread<float>(machine.threads, size_t{1} * machine.limits.tokens * shape_.value.padded())) {}

bool ExpandedAttention::is_cheaper(int rows, int keys) const {
  // Multiply-adds per head. One form projects every key and the other every query, by matrices of the same size.
  const EntryShape& cached = cache_.shape();
  const double projection = 1.0 * cached.value.width * (plain_width_ + shape_.value.width);
  const double pairs = rows * (keys - rows / 2.0) * (shape_.key.scaled() ? 0.5 : 1);
  const double expanded = keys * projection + pairs * (shape_.key.width + shape_.value.width);
  const double absorbed = rows * projection + pairs * (cached.key.width + 2 * cached.value.width);
  return rows >= kLeastRows && expanded * round_up(heads_, machine_.threads) < absorbed * heads_;
}

void ExpandedAttention::run(int first_row, int end_row) const {
  const auto rows = machine_.rows(op_.out).subspan(first_row, end_row - first_row);
  const int count = end_row - first_row;
  const int keys = rows.back().position + 1;
  machine_.parallel(heads_, [&](int head, int thread) {
    const Task task{rows, first_row, head, thread};
    read_queries(task);
    for (int segment = 0; segment < keys; segment += kSegmentTokens) {
      const int end_key = std::min(keys, segment + kSegmentTokens);
      for (int key = segment; key < end_key; key += kExpandedTogether) {
        expand(task, key, std::min(kExpandedTogether, end_key - key));
      }
      const int unseeing = std::max(0, segment - rows.front().position);
      for_query_tiles(count - unseeing,
                      [&](int first, int queries) { attend(task, segment, unseeing + first, queries); });
    }
    const int width = shape_.value.width;
    for (int row = 0; row < count; ++row) {
      kernels_.finish(shape_.value, states_[thread][row], sum(task, row));
      std::copy_n(sum(task, row), width, &machine_.at(op_.out, first_row + row)[head * width]);
    }
  });
}

void ExpandedAttention::read_queries(const Task& task) const {
  float* query = numbers_[task.thread];
  for (int i = 0; i < std::ssize(task.rows); ++i) {
    const int row = task.first_row + i;
    std::copy_n(&machine_.at(op_.query, row)[task.head * shape_.key.width], shape_.key.width, query);
    rotate(machine_, op_.rotation, row, query + plain_width_);
    kernels_.prepare_query(shape_, query, op_.scale, queries_[task.thread] + i * shape_.query_bytes());
  }
}

void ExpandedAttention::expand(const Task& task, int first_key, int count) const {
  const EntryShape& cached = cache_.shape();
  const auto expanded = [&](int i) { return expanded_[task.thread] + i * expanded_stride_; };
  float* numbers = numbers_[task.thread];
  std::array<const std::byte*, kExpandedTogether> operands;
  for (int i = 0; i < count; ++i) {
    const std::byte* stored = cache_.entry(*task.rows.front().run, first_key + i, 0);
    kernels_.decode(cached.key, stored, numbers);
    std::copy_n(numbers, cached.key.width, expanded(i) + plain_width_);
    kernels_.decode(cached.value, stored + cached.key.bytes(), numbers);
    operands_.set(task.thread * kExpandedTogether + i, std::span(numbers, cached.value.width));
    operands[i] = operands_[task.thread * kExpandedTogether + i];
  }

  const auto project = [&](WeightId weight, int width, int place) {
    for (int first = 0; first < width; first += WeightStore::kSliceRows) {
      const PackedMatrix slice = machine_.weights.slice(weight, task.head, first);
      const int stride = slice.shape.padded_rows();
      float* sums = sums_[task.thread];
      operands_.kernel().multiply(
          {.weights = slice, .columns = stride, .operands = std::span(operands).first(count), .sums = sums});
      for (int i = 0; i < count; ++i) std::copy_n(sums + i * stride, slice.shape.rows, expanded(i) + place + first);
    }
  };
  project(op_.key_up, plain_width_, 0);
  project(op_.value_up, shape_.value.width, shape_.key.width);
  for (int i = 0; i < count; ++i) {
    encode_entry(machine_, shape_, expanded(i), expanded(i) + shape_.key.width, entry(task, first_key + i));
  }
}

void ExpandedAttention::attend(const Task& task, int first_key, int first, int count) const {
  std::array<int, kTileQueries> visible{};
  for (int i = 0; i < count; ++i) visible[i] = std::min(task.rows[first + i].position + 1 - first_key, kSegmentTokens);
  std::array<const std::byte*, kSegmentTokens> entries;
  for (int key = 0; key < kSegmentTokens; ++key) entries[key] = entry(task, key);
  const Segment segment{.shape = shape_,
                        .entries = std::span(entries).first(visible[count - 1]),
                        .queries = queries_[task.thread] + first * shape_.query_bytes(),
                        .visible = std::span(visible).first(count),
                        .workspace = {workspaces_[task.thread]}};
  SoftmaxState* states = states_[task.thread] + first;
  if (first_key == 0) return kernels_.attend(segment, states, sum(task, first));

  std::array<SoftmaxState, kTileQueries> added;
  kernels_.attend(segment, added.data(), mixed_[task.thread]);
  const size_t stride = shape_.value.padded();
  for (int i = 0; i < count; ++i) {
    kernels_.merge(states[i], {sum(task, first + i), stride}, added[i], mixed_[task.thread] + i * stride);
  }
}

}  // namespace minke::cpu
