// Each op but attention, on every backend and in every layout, against the reference backend.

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

// The reference rounds as the layout does, so the two agree to float precision, except where a number falls on a
// rounding boundary and they go different ways. That moves one row by a small part of one rounding step.
void expect_matches_reference(const Subject& subject, const Program& program, const Schedule& schedule, double most) {
  const Results expected = run_schedule(*make_reference_backend(), subject.as_computed(program), schedule);
  const Results actual = run_schedule(*subject.make(), program, schedule);

  const std::vector<double> errors = sorted_errors(actual, expected);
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
    const Program program = with_layout(std::move(b).write_hidden(out), layout);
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

}  // namespace
}  // namespace minke::testing
