// Routing tokens to experts, and running them.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/cpu/products.h"
#include "backends/cpu/stages.h"

namespace minke::cpu {
namespace {

// Returns the index and value of the first largest, and strikes it out.
std::pair<int, float> take_best(std::span<float> values) {
  const auto best = std::ranges::max_element(values);
  return {best - values.begin(), std::exchange(*best, -INFINITY)};
}

void score_experts(const op::Routing& routing, std::span<const float> logits, std::span<float> scores) {
  if (routing.score == op::Routing::Score::Sigmoid) {
    std::ranges::transform(logits, scores.begin(), [](float logit) { return 1 / (1 + std::exp(-logit)); });
    return;
  }
  const float peak = std::ranges::max(logits);
  std::ranges::transform(logits, scores.begin(), [&](float logit) { return std::exp(logit - peak); });
  const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);
  for (float& score : scores) score /= total;
}

// `spare` has room for a group's members and a number per group.
void bar_weak_groups(const op::Routing& routing, std::span<float> merit, float* spare) {
  const size_t size = merit.size() / routing.groups;
  const std::span members(spare, size);
  const std::span worth(spare + size, routing.groups);
  for (int group = 0; group < routing.groups; ++group) {
    std::ranges::copy(merit.subspan(group * size, size), members.begin());
    worth[group] = 0;
    for (int i = 0; i < routing.group_members; ++i) worth[group] += take_best(members).second;
  }
  for (int i = 0; i < routing.kept_groups; ++i) take_best(worth);
  for (int group = 0; group < routing.groups; ++group) {
    if (worth[group] != -INFINITY) std::ranges::fill(merit.subspan(group * size, size), -INFINITY);
  }
}

// A slot is one token's visit to one expert. Slots are sorted by expert, so that each expert's rows are consecutive.
class ExpertsStage {
 public:
  ExpertsStage(const op::Experts& op, const Machine& machine, Carver& scratch)
      : op_(op),
        machine_(machine),
        experts_(static_cast<int>(machine.program.weights[op.weights.gate].matrices.size())),
        chosen_(op.choices.width / 2),
        most_slots_(size_t{1} * machine.limits.tokens * chosen_),
        operands_(machine, scratch, op.weights, machine.limits.tokens),
        hidden_(machine, scratch, op.weights.down, most_slots_),
        blocks_(scratch, most_slots_, experts_),
        multiplier_(machine, scratch),
        tallies_(scratch.take<SlotTally>(experts_)),
        slot_of_choice_(scratch.take<int>(most_slots_)),
        row_of_slot_(scratch.take<int>(most_slots_)),
        results_(scratch.take<float>(most_slots_ * op.out.width)) {}

  void operator()() {
    const int rows = machine_.row_count(op_.in);
    operands_.set_all(op_.in, rows);
    assign_slots(rows);
    multiplier_.gated(op_.weights, blocks_, operands_, row_of_slot_, hidden_);
    multiplier_.linear(op_.weights.down, blocks_, hidden_, [&](int slot, int column, std::span<const float> sums) {
      std::ranges::copy(sums, result(slot) + column);
    });
    machine_.parallel_rows(rows, chosen_ * op_.out.width, [&](int row, int) { combine(row); });
  }

 private:
  struct alignas(kCacheLine) SlotTally {
    int count = 0;
    int first = 0;
  };
  // In numbers' worth of vector work.
  static constexpr int kChoiceCost = 16;

  int expert(int row, int choice) const { return static_cast<int>(machine_.at(op_.choices, row)[choice]); }
  float* result(size_t slot) const { return results_ + slot * op_.out.width; }

  // No result depends on the order of an expert's slots, so threads take them as they come.
  void assign_slots(int rows) {
    const auto for_choices = [&](auto body) {
      machine_.parallel_rows(rows, kChoiceCost * chosen_, [&](int row, int) {
        for (int choice = 0; choice < chosen_; ++choice) {
          body(row, tallies_[expert(row, choice)], slot_of_choice_[row * chosen_ + choice]);
        }
      });
    };
    std::fill_n(tallies_, experts_, SlotTally());
    for_choices([](int, SlotTally& tally, int& slot) {
      slot = std::atomic_ref(tally.count).fetch_add(1, std::memory_order_relaxed);
    });
    blocks_.clear();
    for (int expert = 0, first = 0; expert < experts_; first += tallies_[expert++].count) {
      tallies_[expert].first = first;
      blocks_.add(expert, first, tallies_[expert].count);
    }
    for_choices([&](int row, const SlotTally& tally, int& slot) { row_of_slot_[slot += tally.first] = row; });
  }

  void combine(int row) const {
    const std::span<float> out = machine_.at(op_.out, row);
    if (op_.addend) {
      std::ranges::copy(machine_.at(*op_.addend, row), out.begin());
    } else {
      std::ranges::fill(out, 0.0F);
    }
    for (int choice = 0; choice < chosen_; ++choice) {
      const float weight = machine_.at(op_.choices, row)[chosen_ + choice];
      machine_.kernels.blend(out, 1, result(slot_of_choice_[row * chosen_ + choice]), weight);
    }
  }

  const op::Experts& op_;
  const Machine& machine_;
  int experts_;
  int chosen_;
  size_t most_slots_;
  GatedOperands operands_;
  Operands hidden_;
  RowBlocks blocks_;
  Multiplier multiplier_;
  SlotTally* tallies_;
  int* slot_of_choice_;
  int* row_of_slot_;
  float* results_;
};

}  // namespace

Stage make_stage(const op::Route& op, const Machine& machine, Carver& scratch) {
  const size_t experts = op.logits.width;
  const auto work = scratch.take_per_thread<float>(machine.threads, 3 * experts + 1);
  const auto route = [&, experts, work](int row, int thread) {
    const op::Routing& routing = op.routing;
    const std::span scores(work[thread], experts);
    const std::span merit(work[thread] + experts, experts);
    score_experts(routing, machine.at(op.logits, row), scores);
    std::ranges::copy(scores, merit.begin());
    if (op.bias) machine.kernels.blend(merit, 1, machine.weights.vector(*op.bias), 1);
    if (routing.kept_groups < routing.groups) bar_weak_groups(routing, merit, work[thread] + 2 * experts);

    const std::span<float> out = machine.at(op.out, row);
    float total = 1e-20F;
    for (int i = 0; i < routing.chosen; ++i) {
      const int expert = take_best(merit).first;
      out[i] = static_cast<float>(expert);
      total += out[routing.chosen + i] = scores[expert];
    }
    for (float& weight : out.last(routing.chosen)) weight *= routing.scale / (routing.normalise ? total : 1);
  };
  // Scalar work: a row costs as much as a much wider row of vector work.
  return [&, route] { machine.parallel_rows(machine.row_count(op.out), 32 * op.logits.width, route); };
}

Stage make_stage(const op::Experts& op, const Machine& machine, Carver& scratch) {
  return ExpertsStage(op, machine, scratch);
}

}  // namespace minke::cpu
