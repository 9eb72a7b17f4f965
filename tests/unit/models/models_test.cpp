#include <algorithm>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "models/registry.h"

namespace minke {
namespace {

// The published shape of DeepSeek-V3. A key repeated in `changes` wins.
Model deepseek_v3(std::string_view changes = "") {
  constexpr std::string_view kShape = R"(
    "model_type": "deepseek_v3", "vocab_size": 129280, "hidden_size": 7168, "num_hidden_layers": 61,
    "intermediate_size": 18432, "first_k_dense_replace": 3, "max_position_embeddings": 163840,
    "num_attention_heads": 128, "q_lora_rank": 1536, "kv_lora_rank": 512,
    "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "moe_intermediate_size": 2048, "n_routed_experts": 256, "num_experts_per_tok": 8, "n_shared_experts": 1,
    "n_group": 8, "topk_group": 4,
    "rope_scaling": {"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096,
                     "mscale": 1, "mscale_all_dim": 1})";
  return build_model(
      Config::parse(fmt::format("{{{}{}{}}}", kShape, changes.empty() ? "" : ",", changes), "config.json"));
}

TEST(Models, DeepSeekV3HasItsPublishedSizeAndScale) {
  const Program program = deepseek_v3().program;
  int64_t parameters = 0;
  for (const Weight& weight : program.weights) {
    if (!weight.transposed) parameters += std::ssize(weight.matrices) * weight.rows * weight.columns;
  }
  EXPECT_EQ(parameters, 671'026'419'200);

  const auto attends = [](const Op& op) { return std::holds_alternative<op::LatentAttention>(op); };
  EXPECT_FLOAT_EQ(std::get<op::LatentAttention>(*std::ranges::find_if(program.ops, attends)).scale, 0.13523378F);
  ASSERT_EQ(program.caches.size(), 61);
  EXPECT_EQ(program.caches[0].heads * program.caches[0].key_width, 576);
}

constexpr std::string_view kIndexer =
    R"("model_type": "deepseek_v32", "index_n_heads": 64, "index_head_dim": 128, "index_topk": 2048)";

TEST(Models, LayersShareIndexersInEachSpelling) {
  const auto indexers = [](std::string_view change) {
    std::string letters;
    const Model model = deepseek_v3(fmt::format(R"({}, "num_hidden_layers": 5, {})", kIndexer, change));
    for (const Op& op : model.program.ops) {
      if (std::holds_alternative<op::ChooseKeys>(op)) letters += 'I';
      if (std::holds_alternative<op::LatentAttention>(op)) letters += 'a';
    }
    return letters;
  };
  EXPECT_EQ(indexers(R"("indexer_types": null)"), "IaIaIaIaIa");
  EXPECT_EQ(indexers(R"("indexer_types": ["full", "shared", "shared", "full", "shared"])"), "IaaaIaa");
  EXPECT_EQ(indexers(R"("index_topk_pattern": "FSSFS")"), "IaaaIaa");
  EXPECT_EQ(indexers(R"("index_topk_freq": 3)"), "IaIaaaIa");
}

TEST(Models, AnIndexerThatCannotRunIsRefusedByName) {
  for (const auto& [change, named] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"("index_topk": 0)", "index_topk"},
           {R"("index_topk": 1e9)", "limit"},
           {R"("index_head_dim": 62)", "index_head_dim"},
           {R"("q_lora_rank": null)", "q_lora_rank"},
           {R"("indexer_types": ["full"])", "1 of the 61"},
           {R"("indexer_types": ["sliding"])", "sliding"},
           {R"("indexer_types": ["shared"], "num_hidden_layers": 1)", "first layer"}}) {
    EXPECT_THAT([&] { deepseek_v3(fmt::format("{}, {}", kIndexer, change)); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(named)));
  }
}

TEST(Models, YarnLengthensAContextThatWasLeftAsItWas) {
  EXPECT_EQ(deepseek_v3(R"("max_position_embeddings": 4096)").context, 163840);
}

TEST(Models, WhatCannotBeComputedIsRefusedByName) {
  for (const auto& [change, named] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"("model_type": "mamba")", "mamba"},
           {R"("architectures": ["DeepseekV3ForSequenceClassification"])", "ForSequenceClassification"},
           {R"("rope_scaling": {"type": "longrope"})", "longrope"},
           {R"("rope_scaling": "yarn")", "rope_scaling"},
           {R"("rope_theta": 0)", "rope_theta"},
           {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
           {R"("qk_rope_head_dim": 63)", "63"},
           {R"("hidden_act": "gelu")", "gelu"},
           {R"("use_sliding_window": true)", "use_sliding_window"},
           {R"("scoring_func": "softmax")", "sigmoid"},
           {R"("hidden_size": null)", "hidden_size"},
           {R"("hidden_size": "7168")", "hidden_size"},
           {R"("hidden_size": 7168.5)", "hidden_size"},
           {R"("num_hidden_layers": 0)", "num_hidden_layers"},
           {R"("n_group": 7)", "7 equal groups"},
           {R"("num_experts_per_tok": 129)", "129 of 256"},
           {R"("num_attention_heads": 1e9)", "limit"},
           {R"("n_routed_experts": 1e9)", "limit"}}) {
    EXPECT_THAT([&] { deepseek_v3(change); }, testing::ThrowsMessage<InputError>(testing::HasSubstr(named))) << change;
  }
}

}  // namespace
}  // namespace minke
