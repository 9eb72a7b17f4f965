// The ops that write the caches, and those that attend to them.

#include <algorithm>

#include "backends/cpu/paged_attention.h"
#include "backends/cpu/products.h"
#include "backends/cpu/stages.h"
#include "weights/half.h"

namespace minke::cpu {
namespace {

void rotate(const Machine& machine, const Rotation& rotation, int row, float* head) {
  const int pairs = rotation.angles.width / 2;
  const float* cosines = machine.at(rotation.angles, row).data();
  const float* sines = cosines + pairs;
  const auto turn = [&](int pair, float& a, float& b) {
    const float turned = a * cosines[pair] - b * sines[pair];
    b = b * cosines[pair] + a * sines[pair];
    a = turned;
  };
  if (rotation.pairing == Pairing::Interleaved) {
    for (int i = 0; i < pairs; ++i) turn(i, head[2 * i], head[2 * i + 1]);
  } else {
    for (int i = 0; i < pairs; ++i) turn(i, head[i], head[pairs + i]);
  }
}

void normalise(const Machine& machine, const std::optional<RmsNorm>& norm, std::span<const float> in, float* out) {
  if (norm) return machine.kernels.rms_norm(in, machine.vector(norm->weight), norm->epsilon, out);
  std::ranges::copy(in, out);
}

// One position of one head of a cache. Padding is never written, and stays zero.
class Slot {
 public:
  Slot(const Machine& machine, CacheId cache, const RowTable::Row& row, int head)
      : shape_(machine.page_shape(cache)),
        page_(machine.page(cache, row.run->pages[row.position / kPageTokens], head)),
        index_(row.position % kPageTokens) {}

  void write_key(std::span<const float> key) const {
    write(key, page_, [&](Layout layout, size_t i) { return panel_index(layout, index_, i); });
  }

  void write_value(std::span<const float> value) const {
    const size_t first = size_t{1} * index_ * shape_.value_stride();
    write(value, page_ + shape_.values_offset(), [first](Layout, size_t i) { return first + i; });
  }

 private:
  void write(std::span<const float> numbers, std::byte* to, auto place) const {
    if (shape_.layout == Layout::F32) {
      for (size_t i = 0; i < numbers.size(); ++i) reinterpret_cast<float*>(to)[place(Layout::F32, i)] = numbers[i];
    } else {
      for (size_t i = 0; i < numbers.size(); ++i) {
        reinterpret_cast<uint16_t*>(to)[place(Layout::BF16, i)] = to_bf16(numbers[i]);
      }
    }
  }

  PageShape shape_;
  std::byte* page_;
  int index_;
};

class AttentionStage final : PagedAttention::Heads {
 public:
  AttentionStage(const op::Attention& op, const Machine& machine, Carver& scratch)
      : op_(op),
        machine_(machine),
        width_(machine.program.caches[op.cache].key_width),
        attention_(machine, scratch, op.cache, op.query.width / width_, machine.limits.tokens) {}

  void operator()() { attention_.run(machine_.rows(op_.out), *this); }

 private:
  void read_query(int row, int head, std::span<float> query) const override {
    normalise(machine_, op_.norm, machine_.at(op_.query.columns(head * width_, width_), row), query.data());
    rotate(machine_, op_.rotation, row, query.data());
    std::ranges::fill(query.subspan(width_), 0.0F);
    machine_.kernels.blend(query, op_.scale, query.data(), 0);
  }

  void write_result(int row, int head, std::span<const float> result) const override {
    std::ranges::copy(result, &machine_.at(op_.out, row)[head * result.size()]);
  }

  const op::Attention& op_;
  const Machine& machine_;
  int width_;
  PagedAttention attention_;
};

// Attends in the latent space, where all heads share one key. Queries are large there, so rows go in rounds.
// Within a round, slot head * rows + row belongs to that head of that row.
class LatentAttentionStage final : PagedAttention::Heads {
 public:
  LatentAttentionStage(const op::LatentAttention& op, const Machine& machine, Carver& scratch)
      : op_(op),
        machine_(machine),
        cache_(machine.program.caches[op.cache]),
        heads_(static_cast<int>(machine.program.weights[op.key_up].matrices.size())),
        plain_width_(machine.program.weights[op.key_up].columns),
        round_rows_(std::min(machine.limits.tokens, RowBlock::kMostRows)),
        plain_queries_(machine, scratch, op.key_up, size_t{1} * round_rows_ * heads_),
        latent_queries_(scratch.take<float>(size_t{1} * round_rows_ * heads_ * cache_.value_width)),
        attended_(machine, scratch, op.value_up, size_t{1} * round_rows_ * heads_),
        blocks_(scratch, 0, heads_),
        multiplier_(machine, scratch),
        attention_(machine, scratch, op.cache, heads_, round_rows_) {}

  void operator()() {
    const std::span<const RowTable::Row> rows = machine_.rows(op_.out);
    for (first_row_ = 0; first_row_ < std::ssize(rows); first_row_ += rows_) {
      rows_ = std::min(round_rows_, static_cast<int>(rows.size()) - first_row_);
      enter_latent_space();
      attention_.run(rows.subspan(first_row_, rows_), *this);
      leave_latent_space();
    }
  }

 private:
  std::span<const float> query_head(int row, int head) const {
    const int width = op_.query.width / heads_;
    return machine_.at(op_.query.columns(head * width, width), first_row_ + row);
  }

  float* latent_query(size_t slot) const { return latent_queries_ + slot * cache_.value_width; }

  void enter_latent_space() {
    blocks_.clear();
    for (int head = 0; head < heads_; ++head) blocks_.add(head, head * rows_, rows_);
    machine_.parallel_rows(heads_ * rows_, plain_width_, [&](int slot, int) {
      plain_queries_.set(slot, query_head(slot % rows_, slot / rows_).first(plain_width_));
    });
    multiplier_.linear(op_.key_up, blocks_, plain_queries_, [&](int slot, int column, std::span<const float> sums) {
      std::ranges::copy(sums, latent_query(slot) + column);
    });
  }

  void read_query(int row, int head, std::span<float> query) const override {
    float* rotated = std::copy_n(latent_query(head * rows_ + row), cache_.value_width, query.data());
    std::ranges::copy(query_head(row, head).subspan(plain_width_), rotated);
    rotate(machine_, op_.rotation, first_row_ + row, rotated);
    std::ranges::fill(query.subspan(cache_.key_width), 0.0F);
    machine_.kernels.blend(query, op_.scale, query.data(), 0);
  }

  void write_result(int row, int head, std::span<const float> result) const override {
    attended_.set(head * rows_ + row, result);
  }

  void leave_latent_space() const {
    const int width = op_.out.width / heads_;
    multiplier_.linear(op_.value_up, blocks_, attended_, [&](int slot, int column, std::span<const float> sums) {
      std::ranges::copy(sums, &machine_.at(op_.out, first_row_ + slot % rows_)[slot / rows_ * width + column]);
    });
  }

  const op::LatentAttention& op_;
  const Machine& machine_;
  const Cache& cache_;
  int heads_;
  int plain_width_;
  int round_rows_;
  Operands plain_queries_;
  float* latent_queries_;
  Operands attended_;
  RowBlocks blocks_;
  Multiplier multiplier_;
  PagedAttention attention_;
  int first_row_ = 0;
  int rows_ = 0;
};

}  // namespace

Stage make_stage(const op::StoreKeysValues& op, const Machine& machine, Carver& scratch) {
  const Cache& cache = machine.program.caches[op.cache];
  const auto keys = scratch.take_per_thread<float>(machine.threads, cache.key_width);
  return for_each_row(machine, op.key, [&, keys](int row, int thread) {
    for (int head = 0; head < cache.heads; ++head) {
      normalise(machine, op.norm, machine.at(op.key.columns(head * cache.key_width, cache.key_width), row),
                keys[thread]);
      rotate(machine, op.rotation, row, keys[thread]);
      const Slot slot(machine, op.cache, machine.rows(op.key)[row], head);
      slot.write_key(std::span(keys[thread], cache.key_width));
      slot.write_value(machine.at(op.value.columns(head * cache.value_width, cache.value_width), row));
    }
  });
}

Stage make_stage(const op::StoreLatent& op, const Machine& machine, Carver& scratch) {
  const int rank = machine.program.caches[op.cache].value_width;
  const auto entries = scratch.take_per_thread<float>(machine.threads, op.in.width);
  return for_each_row(machine, op.in, [&, rank, entries](int row, int thread) {
    const std::span<const float> in = machine.at(op.in, row);
    normalise(machine, op.norm, in.first(rank), entries[thread]);
    std::ranges::copy(in.subspan(rank), entries[thread] + rank);
    rotate(machine, op.rotation, row, entries[thread] + rank);
    Slot(machine, op.cache, machine.rows(op.in)[row], 0).write_value({entries[thread], in.size()});
  });
}

Stage make_stage(const op::Attention& op, const Machine& machine, Carver& scratch) {
  return AttentionStage(op, machine, scratch);
}

Stage make_stage(const op::LatentAttention& op, const Machine& machine, Carver& scratch) {
  return LatentAttentionStage(op, machine, scratch);
}

}  // namespace minke::cpu
