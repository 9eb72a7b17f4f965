#include "backends/cpu/loader.h"

#include <atomic>
#include <exception>

#include "weights/source.h"

namespace minke::cpu {
namespace {

// Small enough that a piece is still in the cache when it is packed.
constexpr int kPieceNumbers = 1 << 16;

void load_matrices(const Machine& machine, WeightId id, const WeightSource& source, const auto& advance) {
  const Weight& weight = machine.program.weights[id];
  const int piece_rows = round_up(divide_up(kPieceNumbers, weight.columns), kPanelRows);
  const int pieces = divide_up(weight.rows, piece_rows);
  const int tasks = pieces * static_cast<int>(weight.matrices.size());

  std::vector<std::vector<float>> buffers(machine.threads);
  std::atomic<int> finished = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  machine.parallel(tasks, [&](int task, int thread) {
    if (failed) return;
    try {
      const int first_row = task % pieces * piece_rows;
      std::vector<float>& numbers = buffers[thread];
      numbers.resize(size_t{1} * std::min(piece_rows, weight.rows - first_row) * weight.columns);
      source.read(weight, task / pieces, first_row, numbers);
      pack_rows(machine.matrix(id, task / pieces), first_row, numbers);
      const double share = 1.0 * ++finished / tasks;
      if (thread == 0) advance(share);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void load_weights(const Machine& machine, const WeightSource& source, const LoadProgress& progress) {
  const std::vector<Weight>& weights = machine.program.weights;
  uint64_t total = 0;
  for (const Weight& weight : weights) total += Machine::weight_bytes(weight);

  uint64_t done = 0;
  for (WeightId id = 0; id < std::ssize(weights); ++id) {
    const uint64_t bytes = Machine::weight_bytes(weights[id]);
    const auto advance = [&](double share) {
      if (progress) progress(done + static_cast<uint64_t>(share * static_cast<double>(bytes)), total);
    };
    if (is_vector(weights[id].kind)) {
      source.read(weights[id], 0, 0, {machine.vector(id), static_cast<size_t>(weights[id].rows)});
    } else {
      load_matrices(machine, id, source, advance);
    }
    advance(1);
    done += bytes;
  }
}

}  // namespace minke::cpu
