#include "plan/plan.h"

#include <algorithm>
#include <array>
#include <random>

#include <gmock/gmock.h>

#include "base/bytes.h"
#include "base/split.h"
#include "options/parse.h"

namespace minke {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// The shape of Llama 3.1 8B: 15 GiB of weights, and 128 KiB of cache for each token.
constexpr const char* kLlama = R"({"model_type": "llama", "torch_dtype": "bfloat16", "vocab_size": 128256,
  "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32,
  "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 500000})";

HostFacts host_with(uint64_t bytes) { return {.cores = 4, .system_available_bytes = bytes}; }

Plan plan_for(const std::string& flags, const HostFacts& host,
              std::span<const cpu::Isa> kernels = cpu::instruction_sets()) {
  const std::string line = "--model llama " + flags;
  const auto words = split_any(line, " ");
  const Settings settings = parse_settings(std::vector<std::string>(words.begin(), words.end()));
  return make_plan(
      {.settings = settings, .config = Config::parse(kLlama, "config.json"), .host = host, .cpu_kernels = kernels});
}

int pool_tokens(const Plan& plan) { return plan.deployment->limits.pages * kPageTokens; }

TEST(Plan, TheDefaultPoolIsModest) {
  const HostFacts large = host_with(512 * kGiB);
  EXPECT_EQ(pool_tokens(plan_for("--context-length 1024", large)), 4096);
  EXPECT_EQ(plan_for("--context-length 8192", large).deployment->memory.kv_pool, 2 * kGiB);

  const Plan whole = plan_for("", large);
  EXPECT_THAT(whole.notes, IsEmpty());
  EXPECT_EQ(whole.deployment->limits.context, 131072);
  EXPECT_EQ(pool_tokens(whole), 131072);
  EXPECT_EQ(whole.deployment->limits.tokens, 2048);
  EXPECT_EQ(whole.deployment->limits.sequences, 256);

  const HostFacts small = host_with(20 * kGiB);
  const MemoryPlan memory = plan_for("--context-length 4096", small).deployment->memory;
  EXPECT_GT(memory.kv_pool, 512 * kMiB);
  EXPECT_LE(memory.kv_pool, (memory_budget(small) - memory.weights_total()) / 4);
}

TEST(Plan, ThePoolLimitsTheContextAndSaysSo) {
  const Plan plan = plan_for("--context-length 2048 --max-total-tokens 260", host_with(64 * kGiB));
  EXPECT_EQ(pool_tokens(plan), 256);
  EXPECT_EQ(plan.deployment->limits.context, 256);
  EXPECT_THAT(plan.notes, ElementsAre(HasSubstr("256 tokens, not 2048")));
}

TEST(Plan, TheModelsOwnContextShrinksToFit) {
  const Plan plan = plan_for("", host_with(20 * kGiB));
  EXPECT_THAT(plan.problems, IsEmpty());
  EXPECT_GT(plan.deployment->limits.context, 8192);
  EXPECT_THAT(plan.notes,
              ElementsAre(HasSubstr(fmt::format("{} tokens, not 131072", plan.deployment->limits.context))));
}

TEST(Plan, AnExplicitChunkIsExact) {
  const HostFacts host = host_with(64 * kGiB);
  EXPECT_EQ(plan_for("--chunked-prefill-size -1 --context-length 5000", host).deployment->limits.tokens, 5000);
  const Plan plan = plan_for("--chunked-prefill-size 7 --max-running-requests 9", host);
  EXPECT_EQ(plan.deployment->limits.tokens, 7);
  EXPECT_THAT(plan.notes, ElementsAre(HasSubstr("At most 7 requests run at once, not 9")));
}

TEST(Plan, ThreadsFollowTheQuota) {
  HostFacts host = host_with(64 * kGiB);
  host.cpu_quota = 2;
  EXPECT_THAT(plan_for("", host).deployment->backend->describe(), HasSubstr("2 threads"));
  EXPECT_THAT(plan_for("--kt-cpuinfer 16", host).notes, Contains(HasSubstr("--kt-cpuinfer 16 is more than")));
}

TEST(Plan, AShortfallNamesTheLimitThatBinds) {
  HostFacts host = host_with(512 * kGiB);
  host.cgroup_memory = {.limit_bytes = 12 * kGiB, .available_bytes = 12 * kGiB};
  const Plan plan = plan_for("", host);
  ASSERT_EQ(plan.problems.size(), 1);
  EXPECT_EQ(plan.problems[0].code, "memory");
  EXPECT_THAT(plan.problems[0].message, AllOf(HasSubstr("llama needs " + format_bytes(plan.deployment->memory.total())),
                                              HasSubstr("may use 11.4 GiB (cgroup limit 12.0 GiB)")));
  EXPECT_THAT(plan.problems[0].fix, HasSubstr("add --quantization w8a8_int8"));
}

TEST(Plan, AFlagThatMustGoHidesNoOtherProblem) {
  const Plan plan = plan_for("--cpu-isa mmx --context-length 1M", host_with(2 * kGiB));
  ASSERT_EQ(plan.problems.size(), 3);
  EXPECT_EQ(plan.problems[2].code, "memory");
}

TEST(Plan, ALongContextIsOfferedASmallerCache) {
  const HostFacts host = host_with(28 * kGiB);
  EXPECT_THAT(plan_for("--context-length 128Ki", host).problems.at(0).fix, HasSubstr("add --kv-cache-dtype int8"));
  EXPECT_THAT(plan_for("--context-length 128Ki --kv-cache-dtype int8", host).problems, IsEmpty());
}

const cpu::Kernels& sound_kernels() { return *cpu::instruction_sets().back().kernels; }

// Int8 products lose their last row.
cpu::Kernels faulty_kernels() {
  cpu::Kernels kernels = sound_kernels();
  kernels.int8.multiply = [](const cpu::Product& product) {
    sound_kernels().int8.multiply(product);
    std::fill_n(product.sums + (product.operands.size() - 1) * product.columns, product.columns, 0.0F);
  };
  return kernels;
}

TEST(Plan, FaultyKernelsGiveWayToTheNextWithOneWarning) {
  const cpu::Kernels faulty = faulty_kernels();
  const std::array<cpu::Isa, 4> sets{{{"absent", nullptr}, {"a", &faulty}, {"b", &faulty}, {"c", &sound_kernels()}}};
  const Plan plan = plan_for("--quantization w8a8_int8", host_with(512 * kGiB), sets);
  EXPECT_THAT(plan.problems, IsEmpty());
  EXPECT_THAT(plan.notes, ElementsAre(AllOf(HasSubstr("The a and b kernels"), HasSubstr("slower c kernels"))));
  EXPECT_EQ(plan.deployment->backend->describe(), "cpu, c kernels, 4 threads");

  const Plan unaffected = plan_for("", host_with(512 * kGiB), sets);
  EXPECT_THAT(unaffected.notes, IsEmpty());
  EXPECT_EQ(unaffected.deployment->backend->describe(), "cpu, a kernels, 4 threads");
}

TEST(Plan, FaultyKernelsAreRefusedIfNoOthersMayRun) {
  const cpu::Kernels faulty = faulty_kernels();
  const std::array<cpu::Isa, 2> sets{{{"a", &faulty}, {"b", &sound_kernels()}}};
  for (const Plan& plan : {plan_for("--quantization w8a8_int8 --cpu-isa a", host_with(512 * kGiB), sets),
                           plan_for("--quantization w8a8_int8", host_with(512 * kGiB), std::span(sets).first(1))}) {
    ASSERT_EQ(plan.problems.size(), 1);
    EXPECT_EQ(plan.problems[0].code, "device");
    EXPECT_THAT(plan.problems[0].message, HasSubstr("The a kernels gave wrong results"));
    EXPECT_FALSE(plan.deployment);
  }
}

TEST(Plan, KernelsThatTheCpuLacksAreRefused) {
  for (const cpu::Isa& isa : cpu::instruction_sets()) {
    const Plan plan = plan_for(fmt::format("--cpu-isa {}", isa.name), host_with(512 * kGiB));
    EXPECT_EQ(plan.problems.size(), isa.kernels == nullptr ? 1 : 0) << isa.name;
  }
}

// The flags that a fix of the form "add --a b and use --c d (1.0 GiB)" asks for.
std::string flags_in(std::string_view fix) {
  std::string flags;
  const auto words = split_any(fix.substr(0, fix.find('(')), " ");
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i].starts_with("--")) flags += fmt::format(" {} {}", words[i], words[i + 1]);
  }
  return flags;
}

TEST(Plan, FitsItsBudgetOrOffersAFixThatDoes) {
  std::mt19937 random(1);
  int fixes_tried = 0;
  for (int round = 0; round < 60; ++round) {
    const HostFacts host = host_with(6 * kGiB + random() % 20'000 * kMiB);
    std::string flags;
    if (random() % 2 == 0) flags += fmt::format(" --context-length {}", 2 + random() % 131'000);
    if (random() % 3 == 0) flags += fmt::format(" --max-total-tokens {}", 16 + random() % 200'000);
    SCOPED_TRACE(fmt::format("{} with {}", flags, host.system_available_bytes));

    const Plan plan = plan_for(flags, host);
    const StepLimits& limits = plan.deployment->limits;
    EXPECT_EQ(plan.problems.empty(), plan.deployment->memory.total() <= memory_budget(host));
    EXPECT_LE(limits.context, pool_tokens(plan));
    EXPECT_LE(limits.sequences, limits.tokens);
    if (plan.problems.empty() || flags_in(plan.problems[0].fix).empty()) continue;
    EXPECT_THAT(plan_for(flags + flags_in(plan.problems[0].fix), host).problems, IsEmpty());
    ++fixes_tried;
  }
  EXPECT_GT(fixes_tried, 10);
}

}  // namespace
}  // namespace minke
