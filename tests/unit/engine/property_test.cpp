// Under random traffic, every reply equals the same request's run alone, whole, with no cache and no drafts.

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
  DraftCounts drafts;
};

struct Subject {
  Executor& executor;
  Executor& judge;  // the same model, without a draft pass
  std::optional<Speculation> speculation;
};

class Traffic {
 public:
  Traffic(const Subject& subject, unsigned seed, bool poison) : subject_(subject), random_(seed), poison_(poison) {}

  void check(int request_count, Coverage& coverage) {
    const EngineOptions options = random_options();
    Driver driver(subject_.executor, options);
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

    Driver solo(subject_.judge, {.limits = kLargest, .chunk_seconds = std::nullopt, .prefix_cache = false});
    for (Ticket ticket = 0; ticket < requests_.size() && !testing::Test::HasFailure(); ++ticket) {
      SCOPED_TRACE(testing::Message() << "request " << ticket);
      const Update& reply = driver.reply(ticket);
      expect_same(reply, solo.run(requests_[ticket]));
      coverage.drafts += reply.drafts;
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
    EngineOptions options{.limits = limits,
                          .chunk_seconds = one_in(2) ? std::optional(1e-6) : std::nullopt,
                          .prefix_cache = !one_in(8),
                          .speculation = subject_.speculation};
    if (options.speculation) {
      options.speculation->depth = one_in(6) ? 20 : between(1, 6);
      options.speculation->backs_off = one_in(3);
    }
    return options;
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

  const Subject& subject_;
  std::mt19937 random_;
  bool poison_;
  std::vector<Request> requests_;
};

void check_traffic(const Subject& subject, unsigned seeds, bool poison) {
  Coverage coverage;
  for (unsigned seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Traffic(subject, seed, poison).check(30, coverage);
  }
  EXPECT_GT(coverage.retractions, 0);
  EXPECT_GT(coverage.evictions, 0);
  EXPECT_GT(coverage.copies, 0);
  EXPECT_GT(coverage.shared_pages, 0);
  EXPECT_GT(coverage.mixed_steps, 0);
  EXPECT_GT(coverage.aborts, 0);
  EXPECT_EQ(coverage.failures > 0, poison);
  EXPECT_EQ(coverage.drafts.accepted > 0, subject.speculation.has_value());
  EXPECT_EQ(coverage.drafts.proposed > coverage.drafts.accepted, subject.speculation.has_value());
}

TEST(RandomTraffic, RepliesEqualSoloRunsOnAFakeModel) {
  FakeExecutor executor(kLargest.pages);
  check_traffic({executor, executor}, 60, true);
}

TEST(RandomTraffic, DraftsChangeNoReplyOfAFakeModel) {
  FakeExecutor judge(kLargest.pages);
  for (const Drafter drafter : {Drafter::Ngram, Drafter::Mtp, Drafter::Model}) {
    SCOPED_TRACE(testing::Message() << "drafter " << static_cast<int>(drafter));
    FakeExecutor executor(kLargest.pages, drafter);
    const int hidden_width = drafter == Drafter::Mtp ? FakeExecutor::kHiddenWidth : 0;
    check_traffic({executor, judge, Speculation{.drafter = drafter, .hidden_width = hidden_width}}, 20, true);
  }
}

Config dense_config() {
  return Config::parse(R"({"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 50,
      "max_position_embeddings": 320, "hidden_size": 44, "intermediate_size": 52,
      "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 10})",
                       "config.json");
}

Config latent_mixture_config() {
  return Config::parse(R"({"architectures": ["DeepseekV3ForCausalLM"], "model_type": "deepseek_v3", "vocab_size": 50,
      "max_position_embeddings": 320, "hidden_size": 44, "intermediate_size": 52,
      "num_hidden_layers": 3, "num_attention_heads": 3,
      "num_key_value_heads": 3, "q_lora_rank": 20, "kv_lora_rank": 18, "qk_nope_head_dim": 9, "qk_rope_head_dim": 6,
      "v_head_dim": 11, "first_k_dense_replace": 1, "moe_intermediate_size": 13, "n_routed_experts": 8,
      "n_shared_experts": 1, "num_experts_per_tok": 2, "n_group": 4, "topk_group": 2})",
                       "config.json");
}

struct CpuModel {
  CpuModel(Model model, const Precision& precision) : program(std::move(model.program)) {
    choose_layouts(program, precision, nullptr);
    executor = make_cpu_backend({.threads = 1, .deterministic = true})->bind(program, kLargest, *dummy_weights(), {});
  }

  Program program;
  std::unique_ptr<Executor> executor;
};

TEST(RandomTraffic, RepliesEqualSoloRunsOnADenseModel) {
  const CpuModel model(build_model(dense_config()), {});
  check_traffic({*model.executor, *model.executor}, 4, false);
}

TEST(RandomTraffic, RepliesEqualSoloRunsOnALatentMixtureInInt8) {
  const CpuModel model(build_model(latent_mixture_config()), {.quantization = Quantization::W8A8});
  check_traffic({*model.executor, *model.executor}, 4, false);
}

TEST(RandomTraffic, MtpChangesNoReplyOfALatentMixture) {
  const CpuModel judge(build_model(latent_mixture_config()), {});
  const CpuModel model(build_model_with_mtp(latent_mixture_config(), "model.layers.3"), {});
  const Speculation speculation{.drafter = Drafter::Mtp, .hidden_width = model.program.hidden_width};
  check_traffic({*model.executor, *judge.executor, speculation}, 3, false);
}

TEST(RandomTraffic, ADraftOfAnotherArchitectureChangesNoReply) {
  const CpuModel judge(build_model(dense_config()), {});
  const CpuModel model(build_model_with_draft(dense_config(), latent_mixture_config(), "draft."), {});
  check_traffic({*model.executor, *judge.executor, Speculation{.drafter = Drafter::Model}}, 3, false);
}

}  // namespace
}  // namespace minke
