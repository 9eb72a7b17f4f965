#include "bench/statistics.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace minke::bench {
namespace {

double tokens_per_second(Rate rate, std::span<const Reply> replies) {
  double tokens = 0;
  double start = INFINITY;
  double end = 0;
  for (const Reply& reply : replies) {
    const Arrival& first = reply.arrivals.front();
    const Arrival& last = reply.arrivals.back();
    tokens += rate == Rate::Prompt ? reply.prompt_tokens : last.tokens - (rate == Rate::Decode ? first.tokens : 0);
    start = std::min(start, rate == Rate::Decode ? first.time : reply.sent);
    end = std::max(end, rate == Rate::Prompt ? first.time : last.time);
  }
  if (end <= start) throw std::runtime_error("The reply came in one piece, so it shows no speed of decoding.");
  return tokens / (end - start);
}

}  // namespace

std::optional<double> percentile(std::vector<double> values, double percent) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const double rank = percent / 100 * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], rank - std::floor(rank));
}

void Samples::add_run(Rate rate, std::span<const Reply> replies) {
  rates.push_back(tokens_per_second(rate, replies));
  for (const Reply& reply : replies) {
    const std::vector<Arrival>& arrivals = reply.arrivals;
    first_token.push_back(arrivals.front().time - reply.sent);
    for (size_t i = 1; i < arrivals.size(); ++i) {
      const int tokens = arrivals[i].tokens - arrivals[i - 1].tokens;
      token_gaps.insert(token_gaps.end(), tokens, (arrivals[i].time - arrivals[i - 1].time) / tokens);
    }
  }
}

}  // namespace minke::bench
