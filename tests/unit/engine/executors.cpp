#include "engine/executors.h"

#include <algorithm>
#include <limits>
#include <set>

#include <gtest/gtest.h>

#include "engine/page_pool.h"

namespace minke {
namespace {

// A state that has met the poison stays zero.
constexpr uint64_t kPoisoned = 0;
constexpr uint64_t kEmptyContext = 1;

uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t value = (a ^ (b + 0x632be59bd9b4e019)) * 0x9e3779b97f4a7c15;
  value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
  return value ^ value >> 32;
}

uint64_t write_cell(uint64_t state, TokenId token) {
  return token == FakeExecutor::kPoison ? kPoisoned : mix(state, token) | 1;
}

uint64_t read_cell(uint64_t state, uint64_t cell) {
  return state == kPoisoned || cell == kPoisoned ? kPoisoned : mix(state, cell) | 1;
}

float score(uint64_t state, TokenId token) { return -static_cast<float>(mix(state, token) >> 44) / (1 << 18); }

TokenId draw(const Output& output, uint64_t state, int position) {
  std::array<float, FakeExecutor::kVocabulary> logits{};
  for (TokenId token = 0; token < FakeExecutor::kVocabulary; ++token) logits[token] = score(state, token);
  for (const LogitEdit& edit : output.edits) logits[edit.token] = edit.apply(logits[edit.token]);
  for (TokenId token = 0; token < FakeExecutor::kVocabulary; ++token) {
    logits[token] += output.sampler.temperature * score(mix(output.sampler.seed, position), token);
  }
  return static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
}

void fill(Output& output, uint64_t state, int position) {
  output.finite = state != kPoisoned;
  output.chosen.token = output.given == kNoToken ? draw(output, state, position) : output.given;
  output.chosen.logprob =
      output.want_logprobs ? score(state, output.chosen.token) : std::numeric_limits<float>::quiet_NaN();
  for (TokenId token = 0; TokenLogprob& top : output.top) {
    top = {token, score(state, token)};
    ++token;
  }
  for (TokenLogprob& asked : output.asked) asked.logprob = score(state, asked.token);
}

}  // namespace

float FakeExecutor::logprob(std::span<const TokenId> context, TokenId next) {
  uint64_t state = kEmptyContext;
  for (const TokenId token : context) state = read_cell(state, write_cell(state, token));
  return score(state, next);
}

void FakeExecutor::submit(Step& step) {
  if (on_step) on_step(step);
  auto output = step.outputs.begin();
  for (const SequenceRun& run : step.runs) {
    const int end = run.position + static_cast<int>(run.tokens.size());
    uint64_t state = kEmptyContext;
    for (int position = 0; position < end; ++position) {
      uint64_t& cell = cells_[run.pages[position / kPageTokens]][position % kPageTokens];
      if (position >= run.position) cell = write_cell(state, run.tokens[position - run.position]);
      state = read_cell(state, cell);
      if (position >= end - run.outputs) fill(*output++, state, position);
    }
  }
}

void CheckedExecutor::submit(Step& step) {
  ASSERT_FALSE(step.runs.empty());
  EXPECT_LE(std::ssize(step.runs), limits_.sequences);
  std::vector<int> users(limits_.pages);
  std::vector<PageId> written;
  int tokens = 0;
  int outputs = 0;
  for (const SequenceRun& run : step.runs) {
    const int count = static_cast<int>(run.tokens.size());
    ASSERT_TRUE(count > 0 && run.outputs >= 0 && run.outputs <= count);
    ASSERT_LE(run.position + count, limits_.context);
    ASSERT_EQ(std::ssize(run.pages), pages_for(run.position + count));
    for (const PageId page : run.pages) shared_pages += ++users.at(page) == 2 ? 1 : 0;
    written.insert(written.end(), run.pages.begin() + run.position / kPageTokens, run.pages.end());
    tokens += count;
    outputs += run.outputs;
  }
  for (const PageId page : written) EXPECT_EQ(users[page], 1) << "page " << page << " is written while shared";
  ASSERT_LE(tokens, limits_.tokens);
  ASSERT_EQ(outputs, std::ssize(step.outputs));
  for (const Output& output : step.outputs) {
    std::set<TokenId> edited;
    for (const LogitEdit& edit : output.edits) EXPECT_TRUE(edited.insert(edit.token).second);
  }
  computed_tokens += tokens;
  mixed_steps += step.runs.front().tokens.size() == 1 && step.runs.back().tokens.size() > 1 ? 1 : 0;
  inner_.submit(step);
}

void CheckedExecutor::copy_page(PageId from, PageId to) {
  ASSERT_TRUE(from != to && std::min(from, to) >= 0 && std::max(from, to) < limits_.pages);
  ++copies;
  inner_.copy_page(from, to);
}

}  // namespace minke
