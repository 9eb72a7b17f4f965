#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "backends/cpu/backend.h"
#include "base/file.h"
#include "bench/speed_limit.h"
#include "bench/statistics.h"
#include "checkpoint/model_config.h"
#include "models/registry.h"
#include "program/precision.h"

namespace minke::bench {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Workload workload(const std::string& name) { return parse_workloads({&name, 1}).front(); }

TEST(Workloads, NamesStandForTheirUsualSizes) {
  const auto names = [](const std::vector<std::string>& given) {
    std::string joined;
    for (const Workload& one : parse_workloads(given)) joined += one.name + ' ';
    return joined;
  };
  EXPECT_EQ(names({}), "prefill:512 prefill:1500 prefill:4096 stream:40 stream:4096 batch:32 agents:8 ");
  EXPECT_EQ(names({"stream:8Ki,1e3", "agents"}), "stream:8192 stream:1000 agents:8 ");
  EXPECT_EQ(workload("agents").context(), 600 + 30 + 60 + 24);
  EXPECT_EQ(workload("batch").added.front().front(), 40);
  EXPECT_EQ(workload("batch").added.back().front(), 90);
}

TEST(Prompts, PartWhereTheyAreMeantToEvenWithTwoIds) {
  PromptSource source({.first = 7, .last = 8}, 0, 0xFFFFFFF0);
  std::set<std::vector<TokenId>> shared_starts;
  std::set<std::vector<TokenId>> own_starts;
  for (int repeat = 0; repeat < 5; ++repeat) {
    const Prompts prompts = source.make(workload("agents"), 0);
    for (const std::vector<Prompt>& turns : prompts) {
      const std::vector<TokenId>& first = turns[0].tokens;
      ASSERT_EQ(first.size(), 630);
      ASSERT_EQ(turns[1].tokens.size(), 690);
      EXPECT_THAT(turns[1].tokens, testing::Each(testing::AnyOf(7, 8)));
      EXPECT_TRUE(std::equal(first.begin(), first.begin() + 600, prompts[0][0].tokens.begin()));
      EXPECT_TRUE(std::equal(first.begin(), first.end(), turns[1].tokens.begin()));
      EXPECT_EQ(turns[0].reusable, 600);
      EXPECT_EQ(turns[1].reusable, 630);
      shared_starts.emplace(first.begin(), first.begin() + 8);
      own_starts.emplace(first.begin() + 600, first.begin() + 608);
    }
  }
  EXPECT_EQ(shared_starts.size(), 5);
  EXPECT_EQ(own_starts.size(), 40);
}

TEST(Statistics, PercentilesInterpolate) {
  EXPECT_EQ(percentile({}, 50), std::nullopt);
  EXPECT_EQ(percentile({3}, 99), 3);
  EXPECT_EQ(percentile({40, 10, 30, 20}, 50), 25);
  EXPECT_DOUBLE_EQ(*percentile({40, 10, 30, 20}, 90), 37);
  EXPECT_EQ(percentile({40, 10, 30, 20}, 100), 40);
}

TEST(Statistics, EachRateCountsItsOwnTokensAndTime) {
  const std::vector<Reply> one = {{.sent = 1, .prompt_tokens = 100, .arrivals = {{3, 2}, {4, 3}, {5, 7}}}};
  Samples samples;
  samples.add_run(Rate::Prompt, one);
  EXPECT_THAT(samples.first_token, ElementsAre(2));
  EXPECT_THAT(samples.token_gaps, ElementsAre(1, 0.25, 0.25, 0.25, 0.25));
  samples.add_run(Rate::Decode, one);
  samples.add_run(Rate::Output, std::vector<Reply>{one[0], {.sent = 2, .arrivals = {{9, 9}}}});
  EXPECT_THAT(samples.rates, ElementsAre(100 / 2.0, 5 / 2.0, 16 / 8.0));
  EXPECT_EQ(samples.median_rate(), 2.5);
  EXPECT_THROW(samples.add_run(Rate::Decode, std::vector<Reply>{{.arrivals = {{9, 9}}}}), std::runtime_error);
}

std::string piece(std::string_view text, std::string_view more = "") {
  return fmt::format(R"({{"choices": [{{"text": "{}", "finish_reason": null}}]{}}})", text, more);
}

std::string ending(std::string_view more = "") {
  return fmt::format(R"({{"choices": [{{"text": "", "finish_reason": "length"}}]{}}})", more);
}

std::string usage(int tokens, std::string_view more = "") {
  return fmt::format(R"(, "usage": {{"completion_tokens": {}{}}})", tokens, more);
}

// The events come a second apart, from time 1, after a prompt of 100 tokens.
std::vector<Arrival> arrivals(int wanted, const std::vector<std::string>& stream) {
  std::vector<Event> events(stream.size());
  for (size_t i = 0; i < stream.size(); ++i) events[i] = {static_cast<double>(i + 1), stream[i]};
  return read_arrivals(events, {.tokens = std::vector<TokenId>(100)}, wanted);
}

TEST(Replies, TokensAreTimedHoweverTheServerGroupsThem) {
  using List = std::vector<Arrival>;
  EXPECT_EQ(arrivals(5, {piece("", usage(0)), piece("", usage(1)), piece("a", usage(5)), ending(usage(5)), "[DONE]"}),
            (List{{2, 1}, {3, 5}}));
  EXPECT_EQ(arrivals(2, {piece("a"), piece("b"), "[DONE]"}), (List{{1, 1}, {2, 2}}));
  EXPECT_EQ(arrivals(2, {piece(""), piece("a"), piece("b"), ending()}), (List{{2, 1}, {3, 2}}));
  EXPECT_EQ(arrivals(2, {piece(""), piece(""), ending(usage(2))}), (List{{1, 1}, {2, 2}}));
  EXPECT_EQ(arrivals(1, {piece(""), ending(usage(1))}), (List{{2, 1}}));
  EXPECT_EQ(arrivals(6, {piece(""), piece("abc"), piece("de"), ending(R"(, "timings": {"predicted_n": 6})")}),
            (List{{2, 3}, {4, 6}}));
  EXPECT_EQ(arrivals(4, {piece("ab"), piece("cd"), R"({"choices": [])" + usage(4) + "}", "[DONE]"}),
            (List{{1, 2}, {2, 4}}));
}

TEST(Replies, OtherWorkThanWasAskedForIsAFailure) {
  const auto expect_failure = [](const std::vector<std::string>& stream, const char* cause) {
    EXPECT_THAT([&] { arrivals(2, stream); }, ThrowsMessage<std::runtime_error>(HasSubstr(cause)));
  };
  expect_failure({piece("a"), ending(usage(1))}, "has 1 tokens, not 2");
  expect_failure({piece("a"), piece("b")}, "before its end");
  expect_failure({"[DONE]"}, "before its end");
  expect_failure({piece("ab"), ending()}, "without usage");
  expect_failure({piece("a"), piece("b"), piece("c"), ending()}, "cannot be counted");
  expect_failure({piece("a"), R"({"error": {"message": "no slot"}})", "[DONE]"}, "no slot");
  expect_failure({piece("ab"), ending(usage(2, R"(, "prompt_tokens": 50)"))}, "100 tokens as 50");
  expect_failure({piece("ab"), ending(usage(2, R"(, "prompt_tokens_details": {"cached_tokens": 99})"))}, "its cache");
}

constexpr MachineLimits kIceLake{.bandwidth = 31.7e9, .int8 = {1365e9}, .float32 = {360e9}};

SpeedLimit limit(std::string_view model, const std::string& name, bool int8 = true) {
  const std::string config = read_file(fmt::format("{}/{}/config.json", MINKE_TIMING_MODELS, model));
  Program program = build_model(Config::parse(config, "config.json")).program;
  choose_layouts(program, {.quantization = int8 ? Quantization::W8A8 : Quantization::AsStored}, nullptr);
  const StepLimits limits{.tokens = 16, .sequences = 1, .context = 16, .pages = 1};
  return speed_limit(workload(name), ModelCost(program, make_cpu_backend({})->measure(program, limits)), kIceLake);
}

auto within_percent(double expected, double percent) { return DoubleNear(expected, expected * percent / 100); }

// A layer has 46.79M weights, of which 3.15M make queries, keys and values, and the head has 233.4M. A position takes
// 6,144 operations in each layer and 28 KiB of cache in all.
TEST(SpeedLimits, OfTheDenseModelAreThoseWorkedByHand) {
  const double prompt_token = 2 * (27 * 46.79e6 + 3.15e6) + 27 * 6144 * 256;
  const double weights = 28 * 46.79e6 + 233.4e6;
  EXPECT_THAT(limit("dense", "prefill:512").rate, within_percent(1365e9 / prompt_token, 0.2));
  EXPECT_THAT(limit("dense", "prefill:512", false).rate, within_percent(360e9 / prompt_token, 0.2));
  EXPECT_THAT(limit("dense", "stream:40").rate, within_percent(31.7e9 / weights, 0.5));
  EXPECT_THAT(limit("dense", "stream:40", false).rate, within_percent(31.7e9 / (2 * weights), 0.5));
  EXPECT_THAT(limit("dense", "stream:4096").rate, within_percent(31.7e9 / (weights + 4144 * 28672), 0.5));
  // 2,080 prompt tokens at 537 a second, then 47 steps of 32 rows.
  EXPECT_THAT(limit("dense", "batch").rate, within_percent(1536 / (2080 / 537.0 + 47 * 64 * weights / 1365e9), 1));
  // 600 + 8 * 90 prompt tokens at 520 a second, and 46 steps that read the weights and about 1,200 positions.
  EXPECT_THAT(limit("dense", "agents").rate,
              within_percent(384 / (1320 / 520.0 + 46 * (weights + 1200 * 28672) / 31.7e9), 1));

  EXPECT_EQ(limit("dense", "prefill:512").memory_share, 0);
  EXPECT_EQ(limit("dense", "stream:40").memory_share, 1);
  EXPECT_NEAR(limit("dense", "agents").memory_share, 0.47, 0.02);
}

TEST(SpeedLimits, CountTheBytesThatACacheHasAndThatSparseAttentionReads) {
  const auto bytes_of_keys = [](std::string_view model, std::string_view overrides, double keys) {
    Program program =
        build_model(read_model_config(fmt::format("{}/{}", MINKE_TIMING_MODELS, model), overrides)).program;
    choose_layouts(program, {.cache = CacheType::Int8}, nullptr);
    const ModelCost cost(program, make_cpu_backend({})->measure(program, {16, 1, 16, 1}));
    return cost.bytes({.tokens = 1, .outputs = 1, .cached = keys}) - cost.bytes({.tokens = 1, .outputs = 1});
  };
  EXPECT_THAT(bytes_of_keys("dense", "{}", 1000), within_percent(1000 * 28 * 4 * (128 + 4), 0.1));
  const auto* sparse =
      R"({"model_type": "deepseek_v32", "index_n_heads": 64, "index_head_dim": 128, "index_topk": 99})";
  EXPECT_THAT(bytes_of_keys("v3cut", sparse, 1000), within_percent(3 * (99 * 584 + 1000 * 132), 1));
}

// Attention has 14.02M weights, of which 2.10M stay in 16 bits, the dense MLP 67.24M, an expert 8.65M, the head 67.11M.
TEST(SpeedLimits, OfTheMixtureCountTheExpertsThatAreReached) {
  EXPECT_NEAR(expected_experts(64, 6, 1), 6, 1e-9);
  EXPECT_NEAR(expected_experts(64, 6, 4), 21, 0.5);
  EXPECT_NEAR(expected_experts(64, 6, 16), 51, 0.5);
  const auto step_seconds = [](double experts) {
    return (6 * (14.02e6 + 2.10e6) + 67.24e6 + 5 * (experts + 2) * 8.65e6 + 67.11e6) / 31.7e9;
  };
  EXPECT_THAT(limit("moe", "stream:40").rate, within_percent(1 / step_seconds(6), 1));
  EXPECT_THAT(limit("moe", "prefill:512").rate, within_percent(1615, 1));
  EXPECT_THAT(limit("moe", "batch").rate, within_percent(1536 / (2080 / 1625.0 + 47 * step_seconds(61.3)), 1));
}

}  // namespace
}  // namespace minke::bench
