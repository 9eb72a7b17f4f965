#include "engine/chunk_planner.h"

#include <algorithm>
#include <limits>

namespace minke {
namespace {

// With nobody decoding, only aborts and newcomers wait for a step, and larger chunks run faster.
constexpr double kUndisturbedFactor = 2;
// However slow the model, a chunk is worth this many tokens without attention: fewer would read an expert per token.
constexpr int kEfficientTokens = 64;
// And however deep, the oldest prompt advances by this many.
constexpr int kLeastTokens = 16;
// Computing fewer common tokens twice is cheaper than sitting out a step.
constexpr int kTokensWorthWaiting = 8;

}  // namespace

ChunkPlanner::ChunkPlanner(const RadixCache& cache, int step_tokens, std::optional<double> chunk_seconds)
    : cache_(cache), step_tokens_(step_tokens), chunk_seconds_(chunk_seconds) {}

void ChunkPlanner::plan(std::span<Chunk> chunks, const Step& step) {
  if (chunks.empty()) return;
  planned_.clear();
  int tokens = step_tokens_;
  for (const SequenceRun& run : step.runs) tokens -= static_cast<int>(run.tokens.size());
  const double seconds = prompt_seconds(step);

  short_.clear();
  for (Chunk& chunk : chunks) {
    if (chunk.sequence->pending() < chunks.front().sequence->pending()) short_.push_back(&chunk);
  }
  std::ranges::sort(short_, {}, [](const Chunk* chunk) { return std::pair(chunk->sequence->pending(), chunk); });
  Allowance allowance{tokens / 2, seconds / 2};
  for (Chunk* chunk : short_) extend(*chunk, allowance);

  allowance.tokens += tokens - tokens / 2;
  allowance.seconds = std::max(allowance.seconds + seconds / 2, seconds_for(chunks.front(), kLeastTokens));
  for (Chunk& chunk : chunks) extend(chunk, allowance);
}

void ChunkPlanner::learn(const Step& step, double seconds) {
  // Steps that only decode are far more numerous, and say little about the price of a prompt.
  if (!planned_.empty()) cost_.learn(Work::of_step(step), seconds);
  planned_.clear();
}

double ChunkPlanner::prompt_seconds(const Step& step) const {
  if (!chunk_seconds_) return std::numeric_limits<double>::infinity();
  const double target = *chunk_seconds_ * (step.runs.empty() ? kUndisturbedFactor : 1);
  // When decoding alone nearly fills the target, it cannot be met, and starving the prompts would not help.
  return std::max(
      {target - cost_.seconds(Work::of_step(step)), target / 2, kEfficientTokens * cost_.price(Work::Tokens)});
}

double ChunkPlanner::seconds_for(const Chunk& chunk, int more) const {
  const int position = chunk.sequence->table().length + chunk.tokens;
  const int outputs = std::clamp(position + more - static_cast<int>(chunk.sequence->reusable().size()), 0, more);
  return cost_.seconds(Work::of_prompt(position, more, outputs));
}

void ChunkPlanner::extend(Chunk& chunk, Allowance& allowance) {
  int fits = 0;
  for (int most = std::min(allowance.tokens, chunk.sequence->pending() - chunk.tokens); fits < most;) {
    const int middle = (fits + most + 1) / 2;
    if (seconds_for(chunk, middle) <= allowance.seconds) {
      fits = middle;
    } else {
      most = middle - 1;
    }
  }
  if (fits == 0) return;
  if (chunk.tokens == 0) {
    if (repeats_planned_work(*chunk.sequence)) return;
    planned_.push_back(chunk.sequence);
  }
  allowance.tokens -= fits;
  allowance.seconds -= seconds_for(chunk, fits);
  chunk.tokens += fits;
}

// Such a sequence sits this step out, and finds the result in the cache before the next.
bool ChunkPlanner::repeats_planned_work(const Sequence& sequence) const {
  const PageTable& table = sequence.table();
  const int end = table.length + kTokensWorthWaiting;
  if (end > std::ssize(sequence.reusable())) return false;
  const int begin = table.shared * kPageTokens;
  return std::ranges::any_of(planned_, [&](const Sequence* other) {
    return end <= std::ssize(other->keys()) && cache_.level(table, other->table()) &&
           std::ranges::equal(sequence.keys().first(end).subspan(begin), other->keys().first(end).subspan(begin));
  });
}

}  // namespace minke
