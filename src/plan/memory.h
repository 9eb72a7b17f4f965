#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/request_bytes.h"
#include "options/settings.h"
#include "program/backend.h"
#include "weights/weight.h"

namespace minke {

struct WeightBytes {
  WeightKind kind;
  std::string format;
  uint64_t bytes = 0;
};

// Where every resident byte goes.
struct MemoryPlan {
  std::vector<WeightBytes> weights;
  std::vector<PoolShare> pools;  // the same weights, by where they lie
  uint64_t kv_pool = 0;
  uint64_t scratch = 0;
  uint64_t tokenizer = 0;
  uint64_t process = 0;          // the binary, its libraries, its threads and its bookkeeping
  uint64_t requests = 0;         // a full context on every slot
  RequestBounds request_bounds;  // that, and shares of the memory that the plan leaves

  uint64_t weights_total() const;
  uint64_t total() const { return weights_total() + kv_pool + scratch + tokenizer + process + requests; }
};

struct Sizing {
  StepLimits limits;
  MemoryPlan memory;  // the least that would do, if it does not fit
  bool fits = false;
};

// Lets requests grow into `spare` bytes beyond what is planned for them.
RequestBounds bound_requests(const StepLimits& limits, uint64_t spare);

// Chooses the context, the pool and the step size of a program within a budget.
class Sizer {
 public:
  Sizer(const Backend& backend, const Program& program, int threads, uint64_t tokenizer_bytes, uint64_t budget);

  // An explicit context is kept or does not fit. The model's own shrinks to what the budget allows.
  Sizing choose(const Settings& settings, int model_context) const;

  // The longest context up to `most` to recommend, if any. It leaves a little room, because available memory drifts
  // before the advice is taken.
  std::optional<int> longest_context(const Settings& settings, int most) const;

 private:
  Sizing measure(const Settings& settings, int context, int pages) const;
  Sizing measure_one_context(const Settings& settings, int context) const;
  std::optional<int> longest_context_within(const Settings& settings, int most, uint64_t budget) const;
  int pool_pages(const Settings& settings, const Sizing& one_context) const;

  const Backend& backend_;
  const Program& program_;
  uint64_t tokenizer_bytes_;
  uint64_t process_bytes_;
  uint64_t budget_;
};

}  // namespace minke
