// Each op, on every backend and in every layout, against the reference backend.

#include <algorithm>
#include <cmath>

#include "backends/harness.h"
#include "backends/reference/backend.h"
#include "program/precision.h"
#include "support/codings.h"

namespace minke::testing {
namespace {

// Every tile height, both sides of a row block, and rows without an output.
const Schedule kRowCounts = {{{0, 1}},   {{0, 2}}, {{0, 3}},  {{0, 4}},   {{0, 5}},
                             {{0, 6}},   {{0, 7}}, {{0, 13}}, {{0, 129}}, {{0, 9, 0}, {1, 8, 3}},
                             {{0, 4, 0}}};

// Tiles that straddle pages and segments, and steps that mix prompts with single tokens.
const Schedule kPositions = {{{0, 1}, {1, 15}},         {{0, 250, 9}, {1, 1}, {2, 40}},
                             {{0, 11}, {1, 1}, {2, 1}}, {{0, 300, 0}},
                             {{1, 140}, {0, 1}},        {{0, 1}, {1, 1}, {2, 1}}};

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::isnan(error) ? INFINITY : std::sqrt(error / size);
}

// The reference rounds as the layout does, so the two agree to float precision, except where a number falls on a
// rounding boundary and they go different ways. That moves one row by a small part of one rounding step.
void expect_matches_reference(const Subject& subject, const Program& program, const Schedule& schedule, double most) {
  const Results expected = run_schedule(*make_reference_backend(), subject.as_computed(program), schedule);
  const Results actual = run_schedule(*subject.make(), program, schedule);

  std::vector<double> errors;
  for (size_t sequence = 0; sequence < expected.size(); ++sequence) {
    for (size_t position = 0; position < expected[sequence].size(); ++position) {
      if (expected[sequence][position].empty()) continue;
      errors.push_back(relative_error(actual[sequence][position], expected[sequence][position]));
    }
  }
  std::ranges::sort(errors);
  ASSERT_FALSE(errors.empty());
  EXPECT_LT(errors[errors.size() / 2], 1e-5);
  EXPECT_LT(errors.back(), most);
}

void expect_matches_reference(const Subject& subject, int width, const Schedule& schedule,
                              const std::function<Value(Builder&, Value)>& body,
                              std::initializer_list<Layout> layouts = {Layout::F32, Layout::F16, Layout::BF16,
                                                                       Layout::Int8}) {
  for (const Layout layout : layouts) {
    SCOPED_TRACE(layout_name(layout));
    Builder b;
    const Value out = body(b, b.read_hidden(width));
    Program program = with_layout(std::move(b).write_hidden(out), layout);
    program.cache_layout = layout == Layout::F32 ? Layout::F32 : Layout::BF16;
    expect_matches_reference(subject, program, schedule,
                             layout == Layout::F32    ? 1e-5
                             : layout == Layout::Int8 ? 1e-2
                                                      : 2e-3);
  }
}

TEST_P(BackendTest, Linear) {
  for (const auto& [inputs, outputs] : {std::pair{1, 1}, {67, 130}, {1153, 71}}) {
    expect_matches_reference(GetParam(), inputs + 3, kRowCounts, [&](Builder& b, Value in) {
      return b.linear(in.columns(3, inputs), {{{"a"}, outputs}, {{"b"}, 5}}, /*bias=*/true);
    });
  }
}

void expect_coded_matches_reference(const Subject& subject, const Precision& precision, int coded_weights,
                                    const std::function<Value(Builder&, Value)>& body) {
  Builder b;
  const Value out = body(b, b.read_hidden(333));
  Program program = std::move(b).write_hidden(out);
  choose_layouts(program, precision, nullptr);
  const auto layout_of = [](const Weight& weight) { return weight.format.layout; };
  ASSERT_EQ(std::ranges::count(program.weights, Layout::Coded, layout_of), coded_weights);
  expect_matches_reference(subject, program, {{{0, 1}}, {{0, 2}}, {{0, 3}}, {{0, 4}}, {{0, 11}}, {{0, 23}}}, 1e-2);
}

Value small_mlp(Builder& b, Value in) { return b.mlp(in, {"mlp"}, 140); }

// Neighbouring matrices differ, as they may in a file: within one linear op, and between a gate and its up projection.
TEST_P(BackendTest, MixedCodings) {
  for (size_t index = 0; index < kCodings.size(); ++index) {
    SCOPED_TRACE(index);
    const auto coding_of = [&](const WeightPart& part) {
      return kCodings[(index + (part.tensor.contains("up") ? 1 : 0)) % kCodings.size()];
    };
    expect_coded_matches_reference(GetParam(), {.assumed_coding = coding_of}, 2, [](Builder& b, Value in) {
      return b.linear(in, {{{"a"}, 70}, {{"b"}, 3}, {{"up"}, 5}}, /*bias=*/true);
    });
    expect_coded_matches_reference(GetParam(), {.assumed_coding = coding_of}, 3, small_mlp);
  }
}

TEST_P(BackendTest, FourBitsMadeAtLoad) {
  expect_coded_matches_reference(GetParam(), {.quantization = Quantization::W4A8}, 3, small_mlp);
}

TEST_P(BackendTest, LinearWithWideTasks) {
  expect_matches_reference(GetParam(), 9, {{{0, 1}}, {{0, 8}}},
                           [](Builder& b, Value in) { return b.linear(in, {{{"wide"}, 6200}}); });
}

TEST_P(BackendTest, AddAndNorm) {
  const auto body = [](Builder& b, Value in) {
    const Value stream = in.columns(0, 77);
    b.add(in.columns(77, 77));
    b.add(b.norm(stream, {{"first"}, 0.5F}));
    return b.norm(stream, {{"second"}, 1e-6F});
  };
  expect_matches_reference(GetParam(), 2 * 77, kRowCounts, body, {Layout::F32});
}

TEST_P(BackendTest, Mlp) {
  expect_matches_reference(GetParam(), 45, kRowCounts, [](Builder& b, Value in) { return b.mlp(in, {"mlp"}, 199); });
}

TEST_P(BackendTest, Mixture) {
  using enum op::Routing::Score;
  for (const MixtureSpec& spec : {MixtureSpec{{"one"}, 1, 9, 0, false, {.chosen = 1}},
                                  MixtureSpec{{"plain"}, 7, 21, 0, false, {.chosen = 3, .normalise = true}},
                                  MixtureSpec{{"v2"}, 12, 9, 5, false, {3, Softmax, 4, 2, 1, false, 1.5F}},
                                  MixtureSpec{{"v3"}, 12, 131, 5, true, {3, Sigmoid, 4, 2, 2, true, 2.5F}}}) {
    SCOPED_TRACE(spec.module.path);
    expect_matches_reference(GetParam(), 33, kRowCounts, [&](Builder& b, Value in) { return b.mixture(in, spec); });
  }
}

Rope rope_of(int width) {
  Rope rope{.magnitude = 1.1F};
  for (int i = 0; i < width / 2; ++i) rope.frequencies.push_back(std::pow(0.7F, static_cast<float>(i)));
  return rope;
}

void expect_attention_matches(const Subject& subject, const Schedule& schedule, int heads, int key_heads, int width,
                              Pairing pairing) {
  const int queries = heads * width;
  const int keys = key_heads * width;
  const auto body = [&](Builder& b, Value in) {
    AttentionSpec spec{width, b.rotation(rope_of(width), pairing), 1.5F / std::sqrt(static_cast<float>(width))};
    if (pairing == Pairing::HalfSplit) {
      spec.query_norm = {{"q"}, 1e-6F};
      spec.key_norm = {{"k"}, 1e-6F};
    }
    return b.attention(in.columns(0, queries), in.columns(queries, keys), in.columns(queries + keys, keys), spec);
  };
  expect_matches_reference(subject, queries + 2 * keys, schedule, body, {Layout::F32, Layout::BF16});
}

TEST_P(BackendTest, Attention) {
  expect_attention_matches(GetParam(), kPositions, 10, 2, 22, Pairing::HalfSplit);
  expect_attention_matches(GetParam(), kPositions, 2, 2, 70, Pairing::Interleaved);
  expect_attention_matches(GetParam(), kPositions, 50, 1, 2, Pairing::Interleaved);
}

TEST_P(BackendTest, AttentionSharesALongSequenceInWaves) {
  Schedule schedule(9, {{0, 700, 0}});
  schedule.push_back({{0, 1}, {1, 1}});
  schedule.push_back({{0, 2}});
  expect_attention_matches(GetParam(), schedule, 4, 2, 6, Pairing::HalfSplit);
}

TEST_P(BackendTest, LatentAttention) {
  const auto body = [](Builder& b, Value in) {
    const Rotation rotation = b.rotation(rope_of(6), Pairing::Interleaved);
    const CacheId cache = b.store_latent(in.columns(0, 67 + 6), {{"norm"}, 1e-6F}, rotation);
    return b.latent_attention(in.columns(73, 3 * (9 + 6)), cache, {{"up"}, 3, 9, 13, rotation, 0.4F});
  };
  Subject absorbed = GetParam();
  absorbed.make = absorbed.make_deterministic;
  expect_matches_reference(absorbed, 73 + 45, kPositions, body, {Layout::F32, Layout::F16, Layout::BF16});
  // Long chunks are expanded, which rounds keys and values that the reference never forms. Only float32 compares.
  expect_matches_reference(GetParam(), 73 + 45, kPositions, body, {Layout::F32});
}

}  // namespace
}  // namespace minke::testing
