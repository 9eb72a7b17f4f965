#include "engine/cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace minke {
namespace {

constexpr double kFirstTokenSeconds = 0.03;

// Variances of logarithms. Errors common to all prices, as from a busy machine, are likelier than errors in one.
constexpr double kFirstCommonVariance = 9;
constexpr double kFirstOwnVariance = 1;
constexpr double kCommonDrift = 0.02;
constexpr double kOwnDrift = 0.002;
constexpr double kTimingVariance = 0.03;

double dot(const Work::Amounts& a, const Work::Amounts& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

Work Work::of_step(const Step& step) {
  Work work;
  work.amounts_[Steps] = 1;
  work.amounts_[Outputs] = static_cast<double>(step.outputs.size());
  for (const SequenceRun& run : step.runs) {
    const int tokens = static_cast<int>(run.tokens.size());
    work.amounts_[Tokens] += tokens;
    const int decoded = tokens == 1 || run.outputs == tokens ? 1 : 0;
    work.amounts_[DecodeKeys] += decoded * (run.position + 1);
    work.amounts_[PromptKeys] += of_prompt(run.position + decoded, tokens - decoded, 0).amounts_[PromptKeys];
  }
  return work;
}

Work Work::of_prompt(int position, int tokens, int outputs) {
  Work work;
  work.amounts_[Tokens] = tokens;
  work.amounts_[PromptKeys] = tokens * (position + (tokens + 1) / 2.0);
  work.amounts_[Outputs] = outputs;
  return work;
}

Work Work::of_decode(int position) {
  Work work;
  work.amounts_[Tokens] = work.amounts_[Outputs] = 1;
  work.amounts_[DecodeKeys] = position + 1;
  return work;
}

CostModel::CostModel() {
  prices_[Work::Steps] = 4 * kFirstTokenSeconds;
  prices_[Work::Tokens] = kFirstTokenSeconds;
  prices_[Work::PromptKeys] = kFirstTokenSeconds / 4096;
  prices_[Work::DecodeKeys] = kFirstTokenSeconds / 1024;
  prices_[Work::Outputs] = kFirstTokenSeconds / 2;
  for (int kind = 0; kind < Work::Kinds; ++kind) {
    covariance_[kind].fill(kFirstCommonVariance);
    covariance_[kind][kind] += kFirstOwnVariance;
  }
}

double CostModel::seconds(const Work& work) const { return dot(prices_, work.amounts()); }

void CostModel::learn(const Work& work, double measured_seconds) {
  const double predicted = seconds(work);
  const double error = std::log(std::max(measured_seconds, 1e-6) / predicted);

  Work::Amounts shares;  // of the prediction, and so its gradient
  for (int kind = 0; kind < Work::Kinds; ++kind) shares[kind] = prices_[kind] * work.amounts()[kind] / predicted;
  Work::Amounts blame;
  for (int kind = 0; kind < Work::Kinds; ++kind) blame[kind] = dot(covariance_[kind], shares);
  // An error far beyond the expected is a stall or a change in load: it moves all prices alike.
  const double expected = dot(blame, shares) + kTimingVariance;
  const double surprise = std::max(0.0, error * error / 4 - expected);
  for (double& part : blame) part += surprise;
  const double variance = expected + surprise;

  for (int kind = 0; kind < Work::Kinds; ++kind) {
    prices_[kind] *= std::exp(error * blame[kind] / variance);
    for (int other = 0; other < Work::Kinds; ++other) {
      covariance_[kind][other] += surprise + kCommonDrift - blame[kind] * blame[other] / variance;
    }
    // Doubt about a kind that no step tests must not grow without end.
    if (covariance_[kind][kind] < kFirstOwnVariance) covariance_[kind][kind] += kOwnDrift;
  }
}

}  // namespace minke
