// Under random traffic, every reply equals the same request's run alone, whole and with no cache.

#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "backends/cpu/backend.h"
#include "engine/driver.h"
#include "models/registry.h"
#include "program/precision.h"
#include "weights/source.h"

namespace minke {
namespace {

constexpr StepLimits kLargest{.tokens = 256, .sequences = 8, .context = 320, .pages = 48};

// What the traffic made the engine do.
struct Coverage {
  int retractions = 0;
  int64_t evictions = 0;
  int copies = 0;
  int shared_pages = 0;
  int mixed_steps = 0;
  int aborts = 0;
  int failures = 0;
};

class Traffic {
 public:
  Traffic(Executor& executor, unsigned seed, bool poison) : executor_(executor), random_(seed), poison_(poison) {}

  void check(int request_count, Coverage& coverage) {
    const EngineOptions options = random_options();
    Driver driver(executor_, options);
    while (std::ssize(requests_) < request_count && !testing::Test::HasFailure()) {
      for (int burst = between(1, 4); burst > 0; --burst) {
        requests_.push_back(random_request(driver));
        driver.add(requests_.back());
      }
      for (int steps = between(0, 40); steps > 0 && driver.scheduler.busy(); --steps) {
        driver.step();
        if (one_in(60)) driver.abort(earlier_ticket());
      }
    }
    driver.finish();
    coverage.evictions += driver.scheduler.status().evicted_pages;
    coverage.copies += driver.executor.copies;
    coverage.shared_pages += driver.executor.shared_pages;
    coverage.mixed_steps += driver.executor.mixed_steps;
    ASSERT_TRUE(driver.scheduler.flush_cache());
    ASSERT_EQ(driver.scheduler.status().free_pages, options.limits.pages);

    Driver solo(executor_, {.limits = kLargest, .chunk_seconds = std::nullopt, .prefix_cache = false});
    for (Ticket ticket = 0; ticket < requests_.size() && !testing::Test::HasFailure(); ++ticket) {
      SCOPED_TRACE(testing::Message() << "request " << ticket);
      const Update& reply = driver.reply(ticket);
      expect_same(reply, solo.run(requests_[ticket]));
      coverage.retractions += reply.retractions;
      coverage.aborts += reply.finish == Finish::Aborted ? 1 : 0;
      coverage.failures += reply.finish == Finish::Failed ? 1 : 0;
    }
  }

 private:
  static void expect_same(const Update& reply, Update expected) {
    if (reply.finish == Finish::Aborted) {
      expected.finish = Finish::Aborted;
      expected.output.resize(std::min(expected.output.size(), reply.output.size()));
      if (reply.output.empty()) expected.prompt.clear();
    }
    EXPECT_EQ(reply.finish, expected.finish);
    EXPECT_EQ(reply.prompt, expected.prompt);
    EXPECT_EQ(reply.output, expected.output);
  }

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  TokenId any_token() { return between(0, FakeExecutor::kVocabulary - 1); }
  Ticket earlier_ticket() { return between(0, static_cast<int>(requests_.size()) - 1); }

  EngineOptions random_options() {
    StepLimits limits = kLargest;
    limits.sequences = between(2, kLargest.sequences);
    limits.tokens = between(limits.sequences, one_in(2) ? 40 : kLargest.tokens);
    limits.pages = one_in(3) ? pages_for(limits.context) : between(pages_for(limits.context), kLargest.pages);
    return {
        .limits = limits, .chunk_seconds = one_in(2) ? std::optional(1e-6) : std::nullopt, .prefix_cache = !one_in(8)};
  }

  // New, or the start of an earlier conversation, or all of one with more behind it.
  std::vector<TokenId> random_prompt(Driver& driver) {
    std::vector<TokenId> prompt;
    if (!requests_.empty() && !one_in(4)) {
      const Ticket earlier = one_in(2) ? requests_.size() - 1 : earlier_ticket();
      prompt = joined(requests_[earlier].prompt, ids_of(driver.reply(earlier).output));
      if (one_in(2)) prompt.resize(between(1, static_cast<int>(prompt.size())));
    }
    for (int more = one_in(4) ? 0 : between(1, 70); more > 0 || prompt.empty(); --more) prompt.push_back(any_token());
    prompt.resize(std::min<size_t>(prompt.size(), kLargest.context));
    if (poison_ && one_in(25)) prompt[between(0, static_cast<int>(prompt.size()) - 1)] = FakeExecutor::kPoison;
    return prompt;
  }

  Request random_request(Driver& driver) {
    Request request{.prompt = random_prompt(driver)};
    const int size = static_cast<int>(request.prompt.size());
    request.max_new_tokens = std::min(kLargest.context - size, one_in(3) ? between(100, 250) : between(0, 20));
    if (one_in(4)) request.stop_tokens = {any_token()};
    if (one_in(2)) request.min_new_tokens = between(0, request.max_new_tokens);
    if (one_in(2)) request.sampler = {.temperature = 1, .top_k = between(0, 6), .top_p = 0.9F, .seed = random_()};
    if (one_in(4)) request.frequency_penalty = request.presence_penalty = 0.25F;
    if (one_in(4)) request.repetition_penalty = 1.5F;
    if (one_in(4)) request.logit_bias = {{any_token(), 1.0F}};
    if (!one_in(4)) request.logprobs = {.top = between(0, 2), .asked = std::vector(between(0, 1), any_token())};
    if (request.logprobs && one_in(4)) request.logprobs->prompt_from = between(0, size);
    if (one_in(8)) request.cache_salt = "other";
    return request;
  }

  Executor& executor_;
  std::mt19937 random_;
  bool poison_;
  std::vector<Request> requests_;
};

void check_traffic(Executor& executor, unsigned seeds, bool poison) {
  Coverage coverage;
  for (unsigned seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Traffic(executor, seed, poison).check(30, coverage);
  }
  EXPECT_GT(coverage.retractions, 0);
  EXPECT_GT(coverage.evictions, 0);
  EXPECT_GT(coverage.copies, 0);
  EXPECT_GT(coverage.shared_pages, 0);
  EXPECT_GT(coverage.mixed_steps, 0);
  EXPECT_GT(coverage.aborts, 0);
  EXPECT_EQ(coverage.failures > 0, poison);
}

TEST(RandomTraffic, RepliesEqualSoloRunsOnAFakeModel) {
  FakeExecutor executor(kLargest.pages);
  check_traffic(executor, 60, true);
}

void check_cpu_model(std::string_view config, const Precision& precision) {
  Model model = build_model(Config::parse(config, "config.json"));
  choose_layouts(model.program, precision, nullptr);
  const auto executor = make_cpu_backend({.threads = 1, .deterministic = true})
                            ->bind(model.program, kLargest, *dummy_weights(), [](uint64_t, uint64_t) {});
  check_traffic(*executor, 4, false);
}

TEST(RandomTraffic, RepliesEqualSoloRunsOnADenseModel) {
  check_cpu_model(R"({"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 50,
      "max_position_embeddings": 320, "hidden_size": 44, "intermediate_size": 52,
      "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 10})",
                  {});
}

TEST(RandomTraffic, RepliesEqualSoloRunsOnALatentMixtureInInt8) {
  check_cpu_model(R"({"architectures": ["DeepseekV3ForCausalLM"], "model_type": "deepseek_v3", "vocab_size": 50,
      "max_position_embeddings": 320, "hidden_size": 44, "intermediate_size": 52,
      "num_hidden_layers": 3, "num_attention_heads": 3,
      "num_key_value_heads": 3, "q_lora_rank": 20, "kv_lora_rank": 18, "qk_nope_head_dim": 9, "qk_rope_head_dim": 6,
      "v_head_dim": 11, "first_k_dense_replace": 1, "moe_intermediate_size": 13, "n_routed_experts": 8,
      "n_shared_experts": 1, "num_experts_per_tok": 2, "n_group": 4, "topk_group": 2})",
                  {.int8 = true});
}

}  // namespace
}  // namespace minke
