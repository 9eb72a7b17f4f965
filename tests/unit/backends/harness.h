#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "program/backend.h"
#include "program/builder.h"
#include "weights/source.h"

namespace minke::testing {

// A backend under test, by a name that GoogleTest can print.
struct Subject {
  std::string name;
  std::function<std::unique_ptr<Backend>()> make;
  std::function<std::unique_ptr<Backend>()> make_deterministic;
  bool rounds_activations = false;  // to bfloat16, where a weight allows it

  // The reference takes every rounding that a program allows. This leaves only those that the subject takes.
  Program as_computed(Program program) const;
};

// Every backend and instruction set that can run here, apart from the reference.
std::vector<Subject> subjects();

std::vector<float> random_floats(size_t count, uint64_t seed);

// Gives every matrix this layout, as far as a checkpoint could, and the cache the matching one.
Program with_layout(Program program, Layout layout);

// One sequence's part in a step.
struct Chunk {
  int sequence;
  int tokens;
  int outputs = tokens;
};
using Schedule = std::vector<std::vector<Chunk>>;

// Runs a program from hidden states to hidden states on scattered pages. An input depends only on its sequence and
// position. Returns result[sequence][position], which is empty where there was no output.
using Results = std::vector<std::vector<std::vector<float>>>;
Results run_schedule(const Backend& backend, const Program& program, const Schedule& schedule);

// The relative error of each row that has an output, from the least up.
std::vector<double> sorted_errors(const Results& actual, const Results& expected);

// A small model with every op that `latent` allows, from tokens to samples or between hidden states.
Program small_model(bool latent, bool sampling);

class BackendTest : public ::testing::TestWithParam<Subject> {};

}  // namespace minke::testing
