#pragma once

#include <array>

#include "program/step.h"

namespace minke {

// The amounts of each kind of work in a step.
class Work {
 public:
  enum Kind {
    Steps,
    Tokens,
    PromptKeys,  // (query, key) pairs for the tokens of prompts and drafts
    DecodeKeys,  // and for a token that is decoded, which are bound by memory
    Outputs,
    Kinds
  };
  using Amounts = std::array<double, Kinds>;

  static Work of_step(const Step& step);
  static Work of_prompt(int position, int tokens, int outputs);
  static Work of_decode(int position);

  const Amounts& amounts() const { return amounts_; }

 private:
  Amounts amounts_{};
};

// Predicts how long work takes, from a price per kind that it learns from the steps that ran. It starts out expecting
// a very large model on a CPU.
//
// The learner is a Kalman filter on the logarithms of the prices. So they stay positive, a model a thousand times
// faster is learnt in one step, and a kind of work that recent steps had little of keeps its price.
class CostModel {
 public:
  CostModel();

  double price(Work::Kind kind) const { return prices_[kind]; }
  double seconds(const Work& work) const;
  void learn(const Work& work, double measured_seconds);

 private:
  Work::Amounts prices_;
  std::array<Work::Amounts, Work::Kinds> covariance_{};
};

}  // namespace minke
