#include "backends/cpu/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "program/race.h"

namespace minke::cpu {
namespace {

// Float sums stay accurate over a block this long.
constexpr size_t kSumBlock = Race::kBlockTokens;

std::span<const float> block_at(std::span<const float> values, size_t first) {
  return values.subspan(first, std::min(kSumBlock, values.size() - first));
}

struct Mass {
  size_t count = 0;
  double sum = 0;
};

Mass mass_at_least(const Kernels& kernels, std::span<const float> weights, float least) {
  Mass mass;
  for (size_t first = 0; first < weights.size(); first += kSumBlock) {
    const Tally tally = kernels.tally_at_least(block_at(weights, first), least);
    mass.count += tally.count;
    mass.sum += tally.sum;
  }
  return mass;
}

// The smallest weight that top-k and top-p keep. Weights lie in [0, 1], where a float's bits keep its order, so this
// bisects on the bits, and sheds the weights that are known to be out.
float least_kept(const Kernels& kernels, std::span<const float> weights, const Sampler& sampler, float* spare) {
  if (sampler.top_k == 0 && sampler.top_p >= 1) return 0;
  const size_t enough_count = sampler.top_k > 0 ? sampler.top_k : weights.size();
  const double enough_sum = sampler.top_p < 1 ? sampler.top_p * mass_at_least(kernels, weights, 0).sum : INFINITY;

  uint32_t enough = 0;
  uint32_t too_few = std::bit_cast<uint32_t>(1.0F) + 1;
  while (too_few - enough > 1) {
    const uint32_t middle = enough + (too_few - enough) / 2;
    const Mass mass = mass_at_least(kernels, weights, std::bit_cast<float>(middle));
    if (mass.count < enough_count && mass.sum < enough_sum) {
      too_few = middle;
      continue;
    }
    enough = middle;
    if (mass.count <= weights.size() / 2) {
      weights = {spare, kernels.copy_at_least(weights, std::bit_cast<float>(middle), spare)};
    }
  }
  return std::bit_cast<float>(enough);
}

TokenId draw(const Kernels& kernels, std::span<const float> weights, float least, const Sampler& sampler,
             int position) {
  Race blocks = Race::of_blocks(sampler, position);
  for (size_t first = 0; first < weights.size(); first += kSumBlock) {
    const Tally tally = kernels.tally_at_least(block_at(weights, first), least);
    if (tally.count > 0) blocks.enter(first, tally.sum);
  }
  Race tokens = Race::of_tokens(sampler, position);
  for (size_t token = blocks.winner(); const float weight : block_at(weights, token)) {
    if (weight >= least) tokens.enter(token, weight);
    ++token;
  }
  return static_cast<TokenId>(tokens.winner());
}

TokenId choose(const Kernels& kernels, std::span<const float> logits, float peak, int position, const Output& output,
               float* work) {
  const std::span weights(work, logits.size());
  if (!output.edits.empty()) {
    std::ranges::copy(logits, weights.begin());
    for (const LogitEdit& edit : output.edits) weights[edit.token] = edit.apply(logits[edit.token]);
    logits = weights;
    peak = kernels.peak(logits);
  }
  const Sampler& sampler = output.sampler;
  if (sampler.temperature == 0) return static_cast<TokenId>(std::ranges::find(logits, peak) - logits.begin());

  kernels.exponentiate(logits, peak, 1 / std::max(sampler.temperature, FLT_MIN), weights.data());
  const float least = std::max({least_kept(kernels, weights, sampler, work + weights.size()), sampler.min_p, FLT_MIN});
  return draw(kernels, weights, least, sampler, position);
}

void find_likeliest(std::span<const float> logits, std::span<TokenLogprob> top) {
  const auto better = [](const TokenLogprob& a, const TokenLogprob& b) {
    return a.logprob > b.logprob || (a.logprob == b.logprob && a.token < b.token);
  };
  std::ranges::fill(top, TokenLogprob{0, -INFINITY});
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= top.front().logprob) continue;
    std::ranges::pop_heap(top, better);
    top.back() = {token, logits[token]};
    std::ranges::push_heap(top, better);
  }
  std::ranges::sort_heap(top, better);
}

}  // namespace

void sample(const Kernels& kernels, std::span<const float> logits, int position, float* work, Output& output) {
  const float peak = kernels.peak(logits);
  output.finite = std::isfinite(peak);
  if (!output.finite) return;
  output.chosen.token = output.given != kNoToken ? output.given : choose(kernels, logits, peak, position, output, work);
  if (!output.want_logprobs) return;

  kernels.exponentiate(logits, peak, 1, work);
  const double normaliser = peak + std::log(mass_at_least(kernels, {work, logits.size()}, 0).sum);
  const auto score = [&](TokenLogprob& entry) { entry.logprob = static_cast<float>(logits[entry.token] - normaliser); };
  if (!output.top.empty()) find_likeliest(logits, output.top);
  score(output.chosen);
  std::ranges::for_each(output.top, score);
  std::ranges::for_each(output.asked, score);
}

}  // namespace minke::cpu
