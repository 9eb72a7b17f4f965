// Embedding, the output head and sampling, against the reference backend.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/harness.h"
#include "backends/reference/backend.h"
#include "weights/source.h"

namespace minke::testing {
namespace {

constexpr int kVocabulary = 2501;
constexpr int kRows = 150;  // more than one round of logits

struct Sampled {
  std::vector<Output> outputs;
  std::vector<TokenLogprob> lists = std::vector<TokenLogprob>(kRows * 7);
};

Sampled run_head(const Backend& backend, const Subject& subject, Layout layout, const Output& wanted) {
  Builder b;
  const Value hidden = b.norm(b.embed({"table"}, kVocabulary, 37), {{"norm"}, 1e-6F});
  const Program program = subject.as_computed(with_layout(std::move(b).sample(hidden, {}), layout));
  const auto executor = backend.bind(program, {kRows, 1, kRows, 10}, unit_weights(), {});

  std::vector<TokenId> tokens(kRows);
  std::iota(tokens.begin(), tokens.end(), kVocabulary - kRows);
  const std::vector<PageId> pages(10);
  Sampled sampled;
  Step step{.runs = {{0, tokens, pages, kRows}}, .outputs = std::vector<Output>(kRows, wanted)};
  for (int row = 0; row < kRows; ++row) {
    step.outputs[row].top = std::span(sampled.lists).subspan(row * 7, 5);
    step.outputs[row].asked = std::span(sampled.lists).subspan(row * 7 + 5, 2);
    step.outputs[row].asked[1].token = kVocabulary - 1;
  }
  executor->submit(step);
  executor->wait();
  sampled.outputs = std::move(step.outputs);
  return sampled;
}

TEST_P(BackendTest, Logprobs) {
  for (const Layout layout : {Layout::F32, Layout::F16, Layout::BF16, Layout::Int8}) {
    SCOPED_TRACE(layout_name(layout));
    const Output wanted{.given = 17, .want_logprobs = true};
    const Sampled expected = run_head(*make_reference_backend(), GetParam(), layout, wanted);
    const Sampled actual = run_head(*GetParam().make(), GetParam(), layout, wanted);
    const auto expect_close = [](const TokenLogprob& a, const TokenLogprob& b) {
      EXPECT_EQ(a.token, b.token);
      EXPECT_NEAR(a.logprob, b.logprob, 1e-4);
    };
    for (int row = 0; row < kRows; ++row) expect_close(actual.outputs[row].chosen, expected.outputs[row].chosen);
    for (size_t i = 0; i < actual.lists.size(); ++i) expect_close(actual.lists[i], expected.lists[i]);
  }
}

TEST_P(BackendTest, DrawsTheSameTokens) {
  std::vector<LogitEdit> edits = {{.token = 3, .bias = 4}, {.token = 5, .repetition = 1e-45F, .bias = -INFINITY}};
  for (TokenId token = kVocabulary - kRows; token < kVocabulary; ++token) edits.push_back({token, 2, -0.5F});

  for (const Sampler& sampler : {Sampler{}, Sampler{.temperature = 1, .seed = 1}, Sampler{.temperature = 1e-40F},
                                 Sampler{.temperature = 2, .top_k = 1}, Sampler{.temperature = 2, .top_k = 40},
                                 Sampler{.temperature = 1, .top_k = 9999}, Sampler{.temperature = 1, .top_p = 0.3F},
                                 Sampler{.temperature = 1, .top_p = 1e-9F}, Sampler{.temperature = 3, .min_p = 0.5F},
                                 Sampler{.temperature = 0.7F, .top_k = 90, .top_p = 0.6F, .min_p = 0.01F}}) {
    for (const Output& wanted : {Output{.sampler = sampler}, Output{.sampler = sampler, .edits = edits}}) {
      const Sampled expected = run_head(*make_reference_backend(), GetParam(), Layout::F32, wanted);
      const Sampled actual = run_head(*GetParam().make(), GetParam(), Layout::F32, wanted);
      int different = 0;
      for (int row = 0; row < kRows; ++row) different += actual.outputs[row].chosen != expected.outputs[row].chosen;
      // A draw can fall within float precision of the boundary between two tokens.
      EXPECT_LE(different, 1) << "temperature " << sampler.temperature << ", top_k " << sampler.top_k << ", top_p "
                              << sampler.top_p << ", edits " << wanted.edits.size();
    }
  }
}

}  // namespace
}  // namespace minke::testing
