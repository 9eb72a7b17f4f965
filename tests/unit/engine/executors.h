#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "program/backend.h"
#include "program/speculation.h"

namespace minke {

// A model whose logits are a hash of all that it reads from the pages, so that a wrong or stale page changes them.
//
// Its draft pass knows the model's draw as long as its own pages and states are right, and errs on purpose at fixed
// positions. Any other wrong draft fails the test.
class FakeExecutor : public Executor {
 public:
  static constexpr int kVocabulary = 8;
  // Never drawn. From this token on, logits are not finite.
  static constexpr TokenId kPoison = kVocabulary;

  static constexpr int kHiddenWidth = 4;

  explicit FakeExecutor(int pages, std::optional<Drafter> drafter = {}) : drafter_(drafter), pages_(pages) {}

  // The logprob of `next`, worked out with no pages at all.
  static float logprob(std::span<const TokenId> context, TokenId next);

  void submit(Step& step) override;
  void wait() override {}
  void copy_page(PageId from, PageId to) override { pages_[to] = pages_[from]; }

  std::function<void(const Step&)> on_step;
  int mistake_period = 5;
  int mistakes_end = std::numeric_limits<int>::max();

 private:
  bool errs_at(int position) const { return position % mistake_period == 0 && position < mistakes_end; }
  uint64_t& cell(Pass pass, const SequenceRun& run, int position);
  void check_drafts(const SequenceRun& run, std::span<const Output> outputs) const;

  std::optional<Drafter> drafter_;
  std::vector<std::array<std::array<uint64_t, kPageTokens>, 2>> pages_;  // [page][pass][position]
};

// Fails the test if a step breaks the contract of program/step.h, and counts what passes through.
class CheckedExecutor : public Executor {
 public:
  CheckedExecutor(Executor& inner, const StepLimits& limits) : inner_(inner), limits_(limits) {}

  void submit(Step& step) override;
  void wait() override { inner_.wait(); }
  void copy_page(PageId from, PageId to) override;

  int computed_tokens = 0;
  int copies = 0;
  int shared_pages = 0;  // read by several runs of one step
  int mixed_steps = 0;

 private:
  Executor& inner_;
  StepLimits limits_;
};

}  // namespace minke
