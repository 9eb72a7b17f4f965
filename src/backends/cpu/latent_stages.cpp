// Latent attention, and writing its cache.

#include <algorithm>
#include <climits>

#include "backends/cpu/expanded_attention.h"
#include "backends/cpu/heads.h"
#include "backends/cpu/paged_attention.h"
#include "backends/cpu/products.h"
#include "backends/cpu/stages.h"

namespace minke::cpu {
namespace {

int most_keys(const op::LatentAttention& op) { return op.chosen ? op.chosen->width : INT_MAX; }

// Attends in the latent space, where all heads share one key. Queries are large there, so rows go in rounds.
// Within a round, slot head * rows + row belongs to that head of that row.
class AbsorbedAttention final : PagedAttention::Heads {
 public:
  AbsorbedAttention(const op::LatentAttention& op, const Machine& machine, Carver& scratch)
      : op_(op),
        machine_(machine),
        cache_(machine.program.caches[op.cache]),
        heads_(static_cast<int>(machine.program.weights[op.query_down].matrices.size())),
        plain_width_(machine.program.weights[op.query_down].columns),
        round_rows_(std::min(machine.limits.tokens, RowBlock::kMostRows)),
        plain_queries_(machine, scratch, op.query_down, size_t{1} * round_rows_ * heads_),
        latent_queries_(scratch.take<float>(size_t{1} * round_rows_ * heads_ * cache_.value_width)),
        attended_(machine, scratch, op.value_up, size_t{1} * round_rows_ * heads_),
        blocks_(scratch, 0, heads_),
        multiplier_(machine, scratch),
        attention_(machine, scratch, {op.cache, heads_, round_rows_, op.scale, most_keys(op)}) {}

  void run(int first, int end) {
    const std::span<const RowTable::Row> rows = machine_.rows(op_.out);
    for (first_row_ = first; first_row_ < end; first_row_ += rows_) {
      rows_ = std::min(round_rows_, end - first_row_);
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
    multiplier_.linear(op_.query_down, blocks_, plain_queries_, [&](int slot, int column, std::span<const float> sums) {
      std::ranges::copy(sums, latent_query(slot) + column);
    });
  }

  void read_query(int row, int head, float* query) const override {
    float* rotated = std::copy_n(latent_query(head * rows_ + row), cache_.value_width, query);
    std::ranges::copy(query_head(row, head).subspan(plain_width_), rotated);
    rotate(machine_, op_.rotation, first_row_ + row, rotated);
  }

  const float* chosen_keys(int row) const override { return machine_.at(*op_.chosen, first_row_ + row).data(); }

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

Stage make_stage(const op::StoreLatent& op, const Machine& machine, Carver& scratch) {
  const int rank = machine.program.caches[op.cache].value_width;
  const auto entries = scratch.take_per_thread<float>(machine.threads, op.in.width);
  return for_each_row(machine, op.in, [&, rank, entries, view = CacheView(machine, op.cache)](int row, int thread) {
    const std::span<const float> in = machine.at(op.in, row);
    normalise(machine, op.norm, in.first(rank), entries[thread]);
    std::ranges::copy(in.subspan(rank), entries[thread] + rank);
    rotate(machine, op.rotation, row, entries[thread] + rank);
    view.store(machine.rows(op.in)[row], 0, entries[thread] + rank, entries[thread]);
  });
}

Stage make_stage(const op::LatentAttention& op, const Machine& machine, Carver& scratch) {
  // The two forms take turns, so they share their scratch.
  Carver same = scratch;
  AbsorbedAttention absorbed(op, machine, scratch);
  const ExpandedAttention expanded(op, machine, same);
  if (same.used() > scratch.used()) scratch = same;

  return [&op, &machine, absorbed, expanded] mutable {
    const std::span<const RowTable::Row> rows = machine.rows(op.out);
    int done = 0;
    RowTable::for_each_run(rows, [&](int first, int end) {
      // Expanding pays only for keys that all rows share.
      end = first + std::clamp(most_keys(op) - rows[first].position, 0, end - first);
      // The two forms round differently, and which is cheaper depends on how the prompt was cut.
      if (machine.deterministic || !expanded.is_cheaper(end - first, rows[first].position + end - first)) return;
      absorbed.run(done, first);
      expanded.run(first, end);
      done = end;
    });
    absorbed.run(done, static_cast<int>(rows.size()));
  };
}

}  // namespace minke::cpu
