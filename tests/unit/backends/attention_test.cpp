// Attention of every kind, on every backend and in every type of cache, against the reference backend.

#include "backends/cpu/kernels/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/kernels/kernels.h"
#include "backends/harness.h"
#include "backends/reference/backend.h"

namespace minke::testing {
namespace {

using Body = std::function<Value(Builder&, Value)>;

// Tiles that straddle pages and segments, and steps that mix prompts with single tokens.
const Schedule kPositions = {{{0, 1}, {1, 15}},         {{0, 250, 9}, {1, 1}, {2, 40}},
                             {{0, 11}, {1, 1}, {2, 1}}, {{0, 300, 0}},
                             {{1, 140}, {0, 1}},        {{0, 1}, {1, 1}, {2, 1}}};

// Limits on the rows' errors. The reference rounds the cache as the type does, but a number on a boundary may go either
// way, and integer products round queries and softmax weights as well.
struct Tolerance {
  CacheType type;
  double median;
  double worst;
};
constexpr Tolerance kF32{CacheType::F32, 1e-5, 1e-5};
constexpr Tolerance kBF16{CacheType::BF16, 1e-5, 2e-3};
constexpr Tolerance kInt16{CacheType::Int16, 5e-4, 2e-3};
constexpr Tolerance kInt8{CacheType::Int8, 5e-4, 1e-2};

Program make_program(int width, const Body& body, CacheType type, Layout layout = Layout::F32) {
  Builder b;
  const Value out = body(b, b.read_hidden(width));
  Program program = with_layout(std::move(b).write_hidden(out), layout);
  program.cache_type = type;
  return program;
}

void expect_matches(const Subject& subject, int width, const Schedule& schedule, const Body& body,
                    std::initializer_list<Tolerance> tolerances = {kF32, kBF16, kInt16, kInt8},
                    Layout layout = Layout::F32) {
  for (const auto& [type, median, worst] : tolerances) {
    SCOPED_TRACE(cache_type_name(type));
    const Program program = make_program(width, body, type, layout);
    const std::vector<double> errors =
        sorted_errors(run_schedule(*subject.make(), program, schedule),
                      run_schedule(*make_reference_backend(), subject.as_computed(program), schedule));
    ASSERT_FALSE(errors.empty());
    EXPECT_LT(errors[errors.size() / 2], median);
    EXPECT_LT(errors.back(), worst);
  }
}

Rope rope_of(int width) {
  Rope rope{.magnitude = 1.1F};
  for (int i = 0; i < width / 2; ++i) rope.frequencies.push_back(std::pow(0.7F, static_cast<float>(i)));
  return rope;
}

Body grouped(int heads, int key_heads, int width, Pairing pairing) {
  return [=, queries = heads * width, keys = key_heads * width](Builder& b, Value in) {
    AttentionSpec spec{width, b.rotation(rope_of(width), pairing), 1.5F / std::sqrt(static_cast<float>(width))};
    if (pairing == Pairing::HalfSplit) {
      spec.query_norm = {{"q"}, 1e-6F};
      spec.key_norm = {{"k"}, 1e-6F};
    }
    return b.attention(in.columns(0, queries), in.columns(queries, keys), in.columns(queries + keys, keys), spec);
  };
}

constexpr int kLatentInputs = 67 + 6 + 3 * (9 + 6);

// With an indexer, if it is to choose any keys.
Body latent(int index_heads = 0, int chosen = 0) {
  return [=](Builder& b, Value in) {
    const Rotation rotation = b.rotation(rope_of(6), Pairing::Interleaved);
    const CacheId cache = b.store_latent(in.columns(0, 67 + 6), {{"norm"}, 1e-6F}, rotation);
    LatentAttentionSpec spec{{"up"}, 3, 9, 13, rotation, 0.4F};
    if (chosen > 0) {
      spec.chosen = b.choose_keys(in, in, {{"indexer"}, index_heads, 9, chosen, {rotation.angles, Pairing::HalfSplit}});
    }
    return b.latent_attention(in.columns(73, 3 * (9 + 6)), cache, spec);
  };
}

TEST_P(BackendTest, Attention) {
  expect_matches(GetParam(), 14 * 22, kPositions, grouped(10, 2, 22, Pairing::HalfSplit));
  expect_matches(GetParam(), 6 * 70, kPositions, grouped(2, 2, 70, Pairing::Interleaved));
  expect_matches(GetParam(), 68 * 2, kPositions, grouped(66, 1, 2, Pairing::Interleaved), {kF32, kBF16});
}

TEST_P(BackendTest, AttentionSharesALongSequenceInWaves) {
  Schedule schedule(9, {{0, 700, 0}});
  schedule.push_back({{0, 1}, {1, 1}});
  schedule.push_back({{0, 2}});
  schedule.push_back({{0, 32}});
  expect_matches(GetParam(), 8 * 6, schedule, grouped(4, 2, 6, Pairing::HalfSplit), {kF32, kBF16});
}

TEST_P(BackendTest, LatentAttention) {
  Subject absorbed = GetParam();
  absorbed.make = absorbed.make_deterministic;
  expect_matches(absorbed, kLatentInputs, kPositions, latent());
  for (const Layout layout : {Layout::F16, Layout::BF16}) {
    expect_matches(absorbed, kLatentInputs, kPositions, latent(), {kBF16}, layout);
  }
  // Long chunks are expanded.
  expect_matches(GetParam(), kLatentInputs, kPositions, latent());
}

TEST_P(BackendTest, SparseAttention) {
  // One head leaves many ratings tied at zero, 70 fill more than a tile, and 259 keys more than a segment.
  for (const auto& [heads, chosen] : {std::pair{1, 1}, {1, 60}, {70, 7}, {5, 259}, {5, 9000}}) {
    SCOPED_TRACE(chosen);
    expect_matches(GetParam(), kLatentInputs, kPositions, latent(heads, chosen), {kF32});
  }
  // Rounding changes a few rows' choices.
  expect_matches(GetParam(), kLatentInputs, kPositions, latent(5, 20),
                 {{kBF16.type, kBF16.median, 1}, {kInt16.type, kInt16.median, 1}, {kInt8.type, kInt8.median, 1}});
}

TEST_P(BackendTest, AnInt16CacheIsFinerThanABF16One) {
  for (const auto& [width, body] :
       {std::pair{4 * 128, grouped(2, 1, 128, Pairing::HalfSplit)}, {kLatentInputs, latent()}}) {
    const Results exact =
        run_schedule(*make_reference_backend(), make_program(width, body, CacheType::F32), kPositions);
    const auto errors_in = [&](CacheType type) {
      return sorted_errors(run_schedule(*GetParam().make(), make_program(width, body, type), kPositions), exact);
    };
    const std::vector<double> words = errors_in(CacheType::Int16);
    const std::vector<double> halves = errors_in(CacheType::BF16);
    EXPECT_LT(words[words.size() / 2], halves[halves.size() / 2] / 3);
    EXPECT_LT(words.back(), halves.back());
  }
}

// Equal keys, queries and values give the largest sums that there can be, whether they are flat or a single spike.
TEST(AttentionKernels, IntegerSumsDoNotOverflow) {
  constexpr int kWidth = 512;
  std::vector<float> spike(kWidth);
  spike[5] = std::sqrt(float{kWidth});
  for (const cpu::Isa& isa : cpu::instruction_sets()) {
    if (isa.kernels == nullptr) continue;
    const cpu::AttentionKernels& kernels = *isa.kernels->attention;
    for (const CacheType type : {CacheType::Int16, CacheType::Int8}) {
      for (const std::vector<float>& numbers : {std::vector(kWidth, 1.0F), spike}) {
        const cpu::EntryShape shape{{type, kWidth}, {type, kWidth}};
        std::vector<std::byte> entry(shape.bytes());
        std::vector<std::byte> query(shape.query_bytes());
        kernels.encode(shape.key, numbers.data(), entry.data());
        kernels.encode(shape.value, numbers.data(), &entry[shape.key.bytes()]);
        kernels.prepare_query(shape, numbers.data(), std::log(2.0F), query.data());

        alignas(64) static std::array<float, 1 << 16> workspace;
        ASSERT_LE(cpu::Workspace::floats(shape), workspace.size());
        const std::vector<const std::byte*> entries(cpu::kSegmentTokens, entry.data());
        cpu::SoftmaxState state;
        std::vector<float> mixed(kWidth);
        kernels.attend({shape, entries, query.data(), {&cpu::kSegmentTokens, 1}, {workspace.data()}}, &state,
                       mixed.data());
        kernels.finish(shape.value, state, mixed.data());
        EXPECT_NEAR(state.peak, kWidth, 1) << isa.name;
        EXPECT_NEAR(mixed[5] / numbers[5], 1, 2e-3) << isa.name;
      }
    }
  }
}

}  // namespace
}  // namespace minke::testing
