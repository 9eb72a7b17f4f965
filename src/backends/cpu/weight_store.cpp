#include "backends/cpu/weight_store.h"

#include <algorithm>

namespace minke::cpu {
namespace {

PackedShape slice_shape(const Weight& weight, int slice) {
  return {weight.format, std::min(WeightStore::kSliceRows, weight.rows - slice * WeightStore::kSliceRows),
          weight.columns};
}

size_t share_bytes(const Weight& weight, int team, int teams) {
  if (is_vector(weight.kind)) return team == 0 ? round_up(weight.rows * sizeof(float), kCacheLine) : 0;
  const size_t slices = weight.matrices.size() * WeightStore::slices_per_matrix(weight);
  return (slices + teams - 1 - team) / teams * slice_shape(weight, 0).bytes();
}

}  // namespace

WeightStore::WeightStore(const Program& program, int teams, Carver& memory) : program_(program), teams_(teams) {
  for (int team = 0; team < teams; ++team) {
    const size_t start = memory.used();
    auto* first = memory.take<std::byte>(0);
    for (const Weight& weight : program.weights)
      shares_.push_back(memory.take<std::byte>(share_bytes(weight, team, teams)));
    regions_.emplace_back(first, first != nullptr ? memory.used() - start : 0);
  }
}

size_t WeightStore::bytes(const Weight& weight) { return share_bytes(weight, 0, 1); }

size_t WeightStore::total_bytes(const Program& program, int team, int teams) {
  size_t total = 0;
  for (const Weight& weight : program.weights) total += share_bytes(weight, team, teams);
  return total;
}

PackedMatrix WeightStore::slice(WeightId weight, int matrix, int row) const {
  const Weight& shape = program_.weights[weight];
  const size_t dealt = size_t{1} * matrix * slices_per_matrix(shape) + row / kSliceRows;
  std::byte* share = shares_[dealt % teams_ * program_.weights.size() + weight];
  return {slice_shape(shape, row / kSliceRows), share + dealt / teams_ * slice_shape(shape, 0).bytes()};
}

int WeightStore::owned_slice(WeightId weight, int matrix, int team, int nth) const {
  const int first_owner = matrix * slices_per_matrix(program_.weights[weight]) % teams_;
  return (team + teams_ - first_owner) % teams_ + nth * teams_;
}

}  // namespace minke::cpu
