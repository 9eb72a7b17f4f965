#pragma once

#include <memory>
#include <span>

#include "checkpoint/tensor.h"
#include "weights/weight.h"

namespace minke {

// Where the numbers of weights come from. Thread-safe.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // Fills `out` with whole rows of one of the weight's matrices.
  void read(const Weight& weight, int matrix, int first_row, std::span<float> out) const;

  // Reshapes `out` to at least one row of a Coded weight, and at most `rows`.
  virtual void read_codes(const Weight& weight, int matrix, int first_row, int rows, CodedRows& out) const;

 private:
  // `first` counts elements from the start of the part's tensor.
  virtual void read_tensor(WeightKind kind, const WeightPart& part, uint64_t first, std::span<float> out) const = 0;
};

// The files outlive the source, and have passed check_tensors().
std::unique_ptr<WeightSource> checkpoint_weights(const TensorFiles& files);

// For --load-format dummy: the same random numbers on every run, scaled so that tokens spread over the experts.
std::unique_ptr<WeightSource> dummy_weights();

// Uniform, with a mean of 0 and a deviation of 1.
float unit_random(uint64_t seed, uint64_t index);

// For comparing backends: random numbers that keep activations near unit size, so that every op shows in the result.
const WeightSource& unit_weights();

}  // namespace minke
