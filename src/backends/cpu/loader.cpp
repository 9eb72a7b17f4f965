#include "backends/cpu/loader.h"

#include <atomic>
#include <exception>

#include "weights/source.h"

namespace minke::cpu {
namespace {

// Small enough that a piece is still in the cache when it is packed.
constexpr int kPieceNumbers = 1 << 16;

struct Piece {
  std::vector<float> numbers;
  CodedRows codes;
};

void load_slice(const Weight& weight, const WeightSource& source, int matrix, int first_row, const PackedMatrix& slice,
                Piece& piece) {
  const int piece_rows = round_up(divide_up(kPieceNumbers, weight.columns), kPanelRows);
  for (int row = 0; row < slice.shape.rows;) {
    const int rows = std::min(piece_rows, slice.shape.rows - row);
    if (weight.format.layout == Layout::Coded) {
      source.read_codes(weight, matrix, first_row + row, rows, piece.codes);
      pack_rows(slice, row, piece.codes);
      row += piece.codes.rows;
    } else {
      piece.numbers.resize(size_t{1} * rows * weight.columns);
      source.read(weight, matrix, first_row + row, piece.numbers);
      pack_rows(slice, row, piece.numbers);
      row += rows;
    }
  }
}

void load_matrices(const Machine& machine, WeightId id, const WeightSource& source, const auto& advance) {
  const Weight& weight = machine.program.weights[id];
  const int slices = WeightStore::slices_per_matrix(weight);
  const int tasks = slices * static_cast<int>(weight.matrices.size());

  std::vector<Piece> buffers(machine.threads);
  std::atomic<int> finished = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  machine.parallel(tasks, [&](int task, int thread) {
    if (failed) return;
    try {
      const int matrix = task / slices;
      const int first_row = task % slices * WeightStore::kSliceRows;
      load_slice(weight, source, matrix, first_row, machine.weights.slice(id, matrix, first_row), buffers[thread]);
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
  const uint64_t total = WeightStore::total_bytes(machine.program);

  uint64_t done = 0;
  for (WeightId id = 0; id < std::ssize(weights); ++id) {
    const uint64_t bytes = WeightStore::bytes(weights[id]);
    const auto advance = [&](double share) {
      if (progress) progress(done + static_cast<uint64_t>(share * static_cast<double>(bytes)), total);
    };
    if (is_vector(weights[id].kind)) {
      source.read(weights[id], 0, 0, {machine.weights.vector(id), static_cast<size_t>(weights[id].rows)});
    } else {
      load_matrices(machine, id, source, advance);
    }
    advance(1);
    done += bytes;
  }
}

}  // namespace minke::cpu
