// Ordinary attention, and writing its cache.

#include <algorithm>

#include "backends/cpu/heads.h"
#include "backends/cpu/paged_attention.h"
#include "backends/cpu/stages.h"

namespace minke::cpu {
namespace {

class AttentionStage final : PagedAttention::Heads {
 public:
  AttentionStage(const op::Attention& op, const Machine& machine, Carver& scratch)
      : op_(op),
        machine_(machine),
        width_(machine.program.caches[op.cache].key_width),
        attention_(
            machine, scratch,
            {.cache = op.cache, .heads = op.query.width / width_, .rows = machine.limits.tokens, .scale = op.scale}) {}

  void operator()() { attention_.run(machine_.rows(op_.out), *this); }

 private:
  void read_query(int row, int head, float* query) const override {
    normalise(machine_, op_.norm, machine_.at(op_.query.columns(head * width_, width_), row), query);
    rotate(machine_, op_.rotation, row, query);
  }

  void write_result(int row, int head, std::span<const float> result) const override {
    std::ranges::copy(result, &machine_.at(op_.out, row)[head * result.size()]);
  }

  const op::Attention& op_;
  const Machine& machine_;
  int width_;
  PagedAttention attention_;
};

}  // namespace

Stage make_stage(const op::StoreKeysValues& op, const Machine& machine, Carver& scratch) {
  const Cache& cache = machine.program.caches[op.cache];
  const auto keys = scratch.take_per_thread<float>(machine.threads, cache.key_width);
  return for_each_row(machine, op.key, [&, keys, view = CacheView(machine, op.cache)](int row, int thread) {
    for (int head = 0; head < cache.heads; ++head) {
      normalise(machine, op.norm, machine.at(op.key.columns(head * cache.key_width, cache.key_width), row),
                keys[thread]);
      rotate(machine, op.rotation, row, keys[thread]);
      view.store(machine.rows(op.key)[row], head, keys[thread], &machine.at(op.value, row)[head * cache.value_width]);
    }
  });
}

Stage make_stage(const op::Attention& op, const Machine& machine, Carver& scratch) {
  return AttentionStage(op, machine, scratch);
}

}  // namespace minke::cpu
