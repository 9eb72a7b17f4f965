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
        attention_(machine, scratch, op.cache, op.query.width / width_, machine.limits.tokens) {}

  void operator()() { attention_.run(machine_.rows(op_.out), *this); }

 private:
  void read_query(int row, int head, std::span<float> query) const override {
    normalise(machine_, op_.norm, machine_.at(op_.query.columns(head * width_, width_), row), query.data());
    rotate(machine_, op_.rotation, row, query.data());
    finish_query(machine_, query, width_, op_.scale);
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
  return for_each_row(machine, op.key, [&, keys](int row, int thread) {
    const RowTable::Row& place = machine.rows(op.key)[row];
    for (int head = 0; head < cache.heads; ++head) {
      normalise(machine, op.norm, machine.at(op.key.columns(head * cache.key_width, cache.key_width), row),
                keys[thread]);
      rotate(machine, op.rotation, row, keys[thread]);
      const Slot slot(machine, op.cache, *place.run, place.position, head);
      slot.write_key(std::span(keys[thread], cache.key_width));
      slot.write_value(machine.at(op.value.columns(head * cache.value_width, cache.value_width), row));
    }
  });
}

Stage make_stage(const op::Attention& op, const Machine& machine, Carver& scratch) {
  return AttentionStage(op, machine, scratch);
}

}  // namespace minke::cpu
