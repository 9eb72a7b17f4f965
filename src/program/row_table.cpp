#include "program/row_table.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace minke {
namespace {

void require(bool holds, const char* fault) {
  if (!holds) throw std::invalid_argument(std::string("The step has ") + fault + ".");
}

bool all_below(std::span<const int32_t> ids, int end) {
  return std::ranges::all_of(ids, [end](int32_t id) { return id >= 0 && id < end; });
}

}  // namespace

RowTable::RowTable(const StepLimits& limits) : limits_(limits), tokens_(limits.tokens), outputs_(limits.tokens) {}

void RowTable::fill(const Step& step, int vocabulary) {
  tokens_.clear();
  outputs_.clear();
  require(std::ssize(step.runs) <= limits_.sequences, "too many sequences");
  for (const SequenceRun& run : step.runs) {
    const int count = static_cast<int>(run.tokens.size());
    const int end = run.position + count;
    require(std::ssize(tokens_) + count <= limits_.tokens, "too many tokens");
    require(run.position >= 0 && end <= limits_.context, "a position outside the context");
    require(std::ssize(run.pages) * kPageTokens >= end, "a position without a page");
    require(all_below(run.pages, limits_.pages), "a page outside the pool");
    require(vocabulary == 0 || all_below(run.tokens, vocabulary), "a token outside the vocabulary");
    for (int position = run.position; position < end; ++position) {
      tokens_.push_back({&run, position, static_cast<int>(tokens_.size())});
      if (position >= end - run.outputs) outputs_.push_back(tokens_.back());
    }
  }
  require(outputs_.size() == step.outputs.size(), "outputs that do not match its runs");
}

}  // namespace minke
