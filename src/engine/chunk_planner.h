#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/cost_model.h"
#include "engine/sequence.h"

namespace minke {

struct Chunk {
  Sequence* sequence = nullptr;
  int tokens = 0;
};

// Decides how much of which prompts a step computes. Prompts shorter than the oldest get up to half of the step,
// shortest first, and the rest goes by age: so a short prompt starts at once, and a long one keeps half of its speed.
class ChunkPlanner {
 public:
  // See EngineOptions::chunk_seconds.
  ChunkPlanner(const RadixCache& cache, int step_tokens, std::optional<double> chunk_seconds);

  // Sizes one chunk per prefilling sequence, given oldest first, for a step that holds its decoding runs already.
  // A chunk may stay empty, but not all of them.
  void plan(std::span<Chunk> chunks, const Step& step);

  void learn(const Step& step, double seconds);

 private:
  struct Allowance {
    int tokens = 0;
    double seconds = 0;
  };

  double prompt_seconds(const Step& step) const;
  double seconds_for(const Chunk& chunk, int more) const;
  void extend(Chunk& chunk, Allowance& allowance);
  bool repeats_planned_work(const Sequence& sequence) const;

  const RadixCache& cache_;
  int step_tokens_;
  std::optional<double> chunk_seconds_;
  CostModel cost_;
  std::vector<Chunk*> short_;
  std::vector<const Sequence*> planned_;
};

}  // namespace minke
