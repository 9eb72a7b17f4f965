#include "plan/self_test.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "backends/reference/backend.h"
#include "base/arithmetic.h"
#include "program/builder.h"
#include "weights/source.h"

namespace minke {
namespace {

constexpr int kVocabulary = 40;
// Tokens in each step. Kernels go different ways for many rows, a few and one.
constexpr std::array kSteps{35, 3, 1};
constexpr int kTokens = std::reduce(kSteps.begin(), kSteps.end());
// Of a row's logprobs, whose deviation is 1. Roundings that go the other way move them by a few hundredths.
constexpr double kTolerance = 0.1;

Program tiny_model() {
  constexpr int kWidth = 132;  // more than one group of int8 activations
  Builder b;
  const Value stream = b.embed({"table"}, kVocabulary, kWidth);
  const Rotation rotation = b.rotation({.frequencies = {1, 0.1F, 0.01F}}, Pairing::Interleaved);
  const auto normed = [&](const char* name) { return b.norm(stream, {{name}, 1e-6F}); };

  const Value x = b.linear(normed("first"), {{{"qkv"}, 24}}, /*bias=*/true);
  b.add(b.linear(b.attention(x.columns(0, 12), x.columns(12, 6), x.columns(18, 6), {6, rotation, 0.5F}),
                 {{{"out"}, kWidth}}));
  b.add(b.mlp(normed("second"), {"mlp"}, 12));

  const Value y = b.linear(normed("third"), {{{"latent"}, 32}});
  const CacheId cache = b.store_latent(y.columns(18, 14), {{"latent_norm"}, 1e-6F}, rotation);
  b.add(b.linear(b.latent_attention(y.columns(0, 18), cache, {{"up"}, 2, 3, 5, rotation, 0.5F}),
                 {{{"latent_out"}, kWidth}}));
  // Every expert is chosen, so that no rounding can change the choice.
  b.add(b.mixture(normed("fourth"), {{"moe"}, 2, 8, 0, false, {.chosen = 2}}));
  const Value hidden = normed("last");
  return std::move(b).sample(hidden, {});
}

struct RowResult {
  std::array<TokenLogprob, kVocabulary> logprobs;
  TokenId drawn = kNoToken;
};

std::vector<RowResult> run_tiny_model(const Backend& backend, const Program& program) {
  std::array<PageId, divide_up(kTokens, kPageTokens)> pages{};
  std::iota(pages.begin(), pages.end(), 0);
  std::array<TokenId, kTokens> tokens{};
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto executor = backend.bind(program, {kTokens, 1, kTokens, std::ssize(pages)}, unit_weights(), {});

  std::vector<RowResult> rows(kTokens);
  for (int position = 0; const int count : kSteps) {
    Step step{.runs = {{position, std::span(tokens).subspan(position, count), pages, count}}};
    for (RowResult& row : std::span(rows).subspan(position, count)) {
      for (TokenId token = 0; token < kVocabulary; ++token) row.logprobs[token].token = token;
      step.outputs.push_back({.sampler = {.temperature = 1, .top_k = 5}, .want_logprobs = true, .asked = row.logprobs});
    }
    executor->submit(step);
    executor->wait();
    for (const Output& output : step.outputs) rows[position++].drawn = output.chosen.token;
  }
  return rows;
}

bool agree(std::span<const RowResult> actual, std::span<const RowResult> expected) {
  int same_draws = 0;
  for (int row = 0; row < kTokens; ++row) {
    double squares = 0;
    for (int i = 0; i < kVocabulary; ++i) {
      squares += std::pow(actual[row].logprobs[i].logprob - expected[row].logprobs[i].logprob, 2);
    }
    const bool close = std::sqrt(squares / kVocabulary) < kTolerance;  // NaN is not
    if (!close) return false;
    same_draws += actual[row].drawn == expected[row].drawn ? 1 : 0;
  }
  // Rounding changes a draw now and then.
  return same_draws > kTokens * 3 / 4;
}

}  // namespace

bool passes_self_test(const Backend& backend, const Program& program) {
  std::set<Format> in_use;
  for (const Weight& weight : program.weights) {
    if (!is_vector(weight.kind)) in_use.insert(weight.format);
  }
  Program tiny = tiny_model();
  tiny.cache_type = program.cache_type;
  return std::ranges::all_of(in_use, [&](const Format& format) {
    for (Weight& weight : tiny.weights) {
      if (!is_vector(weight.kind)) weight.format = format;
    }
    return agree(run_tiny_model(backend, tiny), run_tiny_model(*make_reference_backend(), tiny));
  });
}

}  // namespace minke
