#include "engine/executors.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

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

// Sixteen bits to a float.
void write_state(std::span<float> hidden, int row, uint64_t state) {
  for (int i = 0; i < FakeExecutor::kHiddenWidth; ++i, state >>= 16) {
    hidden[row * FakeExecutor::kHiddenWidth + i] = static_cast<uint16_t>(state);
  }
}

uint64_t read_state(std::span<const float> hidden, int row) {
  uint64_t state = 0;
  for (int i = 0; i < FakeExecutor::kHiddenWidth; ++i) {
    state |= static_cast<uint64_t>(hidden[row * FakeExecutor::kHiddenWidth + i]) << 16 * i;
  }
  return state;
}

}  // namespace

float FakeExecutor::logprob(std::span<const TokenId> context, TokenId next) {
  uint64_t state = kEmptyContext;
  for (const TokenId token : context) state = read_cell(state, write_cell(state, token));
  return score(state, next);
}

void FakeExecutor::submit(Step& step) {
  if (on_step) on_step(step);
  const bool drafting = step.pass == Pass::Draft;
  const bool mtp = drafter_ == Drafter::Mtp;
  int row = 0;
  int filled = 0;
  for (const SequenceRun& run : step.runs) {
    const int end = run.position + static_cast<int>(run.tokens.size());
    // MTP's cell at a position equals the model's at the next.
    uint64_t state = drafting && mtp ? read_cell(kEmptyContext, cell(Pass::Main, run, 0)) : kEmptyContext;
    for (int position = 0; position < run.position; ++position)
      state = read_cell(state, cell(step.pass, run, position));
    for (int position = run.position; position < end; ++position, ++row) {
      const uint64_t before = drafting && mtp ? read_state(step.hidden_in, row) : state;
      state =
          read_cell(state, cell(step.pass, run, position) = write_cell(before, run.tokens[position - run.position]));
      if (mtp && !drafting) write_state(step.hidden_out, row, state);
      if (position < end - run.outputs) continue;
      if (mtp && drafting) write_state(step.hidden_out, filled, state);
      Output& output = step.outputs[filled++];
      const int drawn_at = position + output.sampler.lead;
      fill(output, state, drawn_at);
      if (drafting && errs_at(drawn_at)) output.chosen.token = (output.chosen.token + 1) % kVocabulary;
    }
    if (!drafting) check_drafts(run, std::span(step.outputs).first(filled).last(run.outputs));
  }
}

uint64_t& FakeExecutor::cell(Pass pass, const SequenceRun& run, int position) {
  return pages_[run.pages[position / kPageTokens]][std::to_underlying(pass)][position % kPageTokens];
}

// The draft is not told how its own guesses would change the penalties.
void FakeExecutor::check_drafts(const SequenceRun& run, std::span<const Output> outputs) const {
  if (!drafter_ || drafter_ == Drafter::Ngram || outputs.size() < 2 || outputs[0].given != kNoToken) return;
  for (int row = 0; row + 1 < std::ssize(outputs) && outputs[row].edits.empty(); ++row) {
    const bool right = run.tokens[row + 1] == outputs[row].chosen.token;
    EXPECT_EQ(right, !errs_at(run.position + row)) << "after position " << run.position + row;
    if (!right) return;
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
