#include "backends/reference/choice.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "program/race.h"

namespace minke::reference {
namespace {

// Indices from the largest value down, the lower index first among equals.
std::vector<int> ranking(std::span<const double> values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return values[a] > values[b]; });
  return order;
}

void bar_weak_groups(const op::Routing& routing, std::span<double> merit) {
  const size_t size = merit.size() / routing.groups;
  std::vector<double> worth(routing.groups);
  for (int group = 0; group < routing.groups; ++group) {
    const auto members = merit.subspan(group * size, size);
    const std::vector<int> order = ranking(members);
    for (int i = 0; i < routing.group_members; ++i) worth[group] += members[order[i]];
  }
  const std::vector<int> order = ranking(worth);
  for (const int group : std::span(order).subspan(routing.kept_groups)) {
    std::ranges::fill(merit.subspan(group * size, size), -INFINITY);
  }
}

TokenId draw(std::vector<double> logits, const Sampler& sampler, int position) {
  const std::vector<int> order = ranking(logits);
  if (sampler.temperature == 0) return order[0];
  for (double& logit : logits) logit /= sampler.temperature;
  std::vector<double> shares = softmax(logits);

  double least = 0;
  double mass = 0;
  for (int rank = 0; rank < std::ssize(order) && mass < sampler.top_p; ++rank) {
    if (rank == sampler.top_k && rank > 0) break;
    least = shares[order[rank]];
    mass += least;
  }
  least = std::max(least, sampler.min_p * shares[order[0]]);
  std::ranges::replace_if(shares, [least](double share) { return share < least; }, 0);

  const auto block_end = [&](size_t first) { return std::min(shares.size(), first + Race::kBlockTokens); };
  Race blocks = Race::of_blocks(sampler, position);
  for (size_t first = 0; first < shares.size(); first = block_end(first)) {
    const double share = std::accumulate(shares.begin() + first, shares.begin() + block_end(first), 0.0);
    if (share > 0) blocks.enter(first, share);
  }
  Race tokens = Race::of_tokens(sampler, position);
  for (size_t token = blocks.winner(); token < block_end(blocks.winner()); ++token) {
    if (shares[token] > 0) tokens.enter(token, shares[token]);
  }
  return static_cast<TokenId>(tokens.winner());
}

}  // namespace

std::vector<double> softmax(std::vector<double> scores) {
  const double peak = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - peak);
  for (double& score : scores) score /= total;
  return scores;
}

std::vector<float> route(const op::Routing& routing, std::span<const float> logits, std::span<const float> bias) {
  std::vector<double> scores(logits.begin(), logits.end());
  if (routing.score == op::Routing::Score::Softmax) {
    scores = softmax(scores);
  } else {
    for (double& score : scores) score = 1 / (1 + std::exp(-score));
  }
  std::vector<double> merit = scores;
  for (size_t i = 0; i < merit.size(); ++i) merit[i] += bias[i];
  bar_weak_groups(routing, merit);

  std::vector<int> chosen = ranking(merit);
  chosen.resize(routing.chosen);
  double total = 1e-20;
  for (const int expert : chosen) total += scores[expert];
  std::vector<float> row(chosen.begin(), chosen.end());
  for (const int expert : chosen) {
    row.push_back(static_cast<float>(scores[expert] / (routing.normalise ? total : 1) * routing.scale));
  }
  return row;
}

std::vector<float> choose_keys(std::vector<double> ratings, int count) {
  // A key that is not finite must not go unnoticed.
  std::ranges::replace_if(ratings, [](double rating) { return std::isnan(rating); }, INFINITY);
  std::vector<int> best = ranking(ratings);
  best.resize(count);
  std::ranges::sort(best);
  std::vector<float> bits(count);
  std::ranges::transform(best, bits.begin(), [](int position) { return std::bit_cast<float>(position); });
  return bits;
}

void sample(std::vector<float> logits, int position, Output& output) {
  output.finite = std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); });
  if (!output.finite) return;
  const std::vector<double> raw(logits.begin(), logits.end());
  for (const LogitEdit& edit : output.edits) logits[edit.token] = edit.apply(logits[edit.token]);
  output.chosen.token =
      output.given != kNoToken ? output.given : draw({logits.begin(), logits.end()}, output.sampler, position);
  if (!output.want_logprobs) return;

  const std::vector<int> order = ranking(raw);
  const double normaliser = raw[order[0]] - std::log(softmax(raw)[order[0]]);
  const auto score = [&](TokenId token) { return TokenLogprob{token, static_cast<float>(raw[token] - normaliser)}; };
  output.chosen = score(output.chosen.token);
  for (size_t rank = 0; rank < output.top.size(); ++rank) output.top[rank] = score(order[rank]);
  for (TokenLogprob& asked : output.asked) asked = score(asked.token);
}

}  // namespace minke::reference
