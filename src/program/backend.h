#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "program/step.h"

namespace minke {

struct Program;
class WeightSource;

// A pool of threads, and the part of the weights that lies with it.
struct PoolShare {
  std::optional<int> node;  // the NUMA node that both are tied to
  int threads = 0;
  size_t weight_bytes = 0;
};

// Exactly what binding a program allocates.
struct Footprint {
  std::vector<size_t> weights;  // one per Program::weights
  size_t scratch = 0;           // activations, logits, tables and per-thread buffers; independent of the pool's size
  size_t page = 0;              // one page of every cache
  std::vector<PoolShare> pools;
};

// A program with its weights, scratch and page pool in place. One thread at a time uses it.
class Executor {
 public:
  virtual ~Executor() = default;

  // Starts a step, whose outputs are valid once wait() returns. Neither allocates.
  virtual void submit(Step& step) = 0;
  virtual void wait() = 0;

  // Between steps only.
  virtual void copy_page(PageId from, PageId to) = 0;
};

// Called on the binding thread with the bytes of weights in place so far, and their total.
using LoadProgress = std::function<void(uint64_t done, uint64_t total)>;

// A device that can run programs. Making one is free: nothing is touched before bind().
class Backend {
 public:
  virtual ~Backend() = default;

  // Such as "cpu, avx2 kernels, 16 threads".
  virtual std::string describe() const = 0;

  virtual Footprint measure(const Program& program, const StepLimits& limits) const = 0;

  // Loads the weights and makes all of the footprint resident. The program outlives the executor; the source need not.
  virtual std::unique_ptr<Executor> bind(const Program& program, const StepLimits& limits, const WeightSource& source,
                                         const LoadProgress& progress) const = 0;
};

}  // namespace minke
