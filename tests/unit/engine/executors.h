#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "program/backend.h"

namespace minke {

// A model whose logits are a hash of all that it reads from the pages, so that a wrong or stale page changes them.
class FakeExecutor : public Executor {
 public:
  static constexpr int kVocabulary = 8;
  // Never drawn. From this token on, logits are not finite.
  static constexpr TokenId kPoison = kVocabulary;

  explicit FakeExecutor(int pages) : cells_(pages) {}

  // The logprob of `next`, worked out with no pages at all.
  static float logprob(std::span<const TokenId> context, TokenId next);

  void submit(Step& step) override;
  void wait() override {}
  void copy_page(PageId from, PageId to) override { cells_[to] = cells_[from]; }

  std::function<void(const Step&)> on_step;

 private:
  std::vector<std::array<uint64_t, kPageTokens>> cells_;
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
