#pragma once

#include <span>
#include <vector>

#include "backends/cpu/memory.h"
#include "program/program.h"
#include "weights/packed.h"

namespace minke::cpu {

// Where a program's weights lie. Matrices are cut into slices of rows, which are dealt to the teams in turn, and each
// team's slices lie together so that they can be put on its NUMA node. A slice's bytes do not depend on who owns it.
class WeightStore {
 public:
  // A whole activation group, so that whoever computes a slice's outputs can quantise them.
  static constexpr int kSliceRows = int8::kActivationGroup;

  WeightStore(const Program& program, int teams, Carver& memory);

  static size_t bytes(const Weight& weight);
  static size_t total_bytes(const Program& program, int team = 0, int teams = 1);
  static int slices_per_matrix(const Weight& weight) { return divide_up(weight.rows, kSliceRows); }

  // The slice that holds `row`.
  PackedMatrix slice(WeightId weight, int matrix, int row) const;
  float* vector(WeightId weight) const { return reinterpret_cast<float*>(shares_[weight]); }

  int teams() const { return teams_; }
  // The index, within its matrix, of the team's `nth` slice there. It may be past the matrix's end.
  int owned_slice(WeightId weight, int matrix, int team, int nth) const;
  std::span<std::byte> memory_of(int team) const { return regions_[team]; }

 private:
  const Program& program_;
  int teams_;
  std::vector<std::byte*> shares_;  // [team][weight]; vectors are the first team's
  std::vector<std::span<std::byte>> regions_;
};

}  // namespace minke::cpu
