#include "checkpoint/gguf/configs.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/split.h"
#include "checkpoint/gguf/types.h"
#include "checkpoint/model_config.h"

namespace minke::gguf {
namespace {

constexpr std::string_view kArchitectures = "llama, qwen2, qwen3, qwen3moe, deepseek2, deepseek32, glm-dsa";

class ConfigWriter {
 public:
  explicit ConfigWriter(const Checkpoint& checkpoint) : checkpoint_(checkpoint), keys_(checkpoint.metadata()) {}

  Json write() && {
    const std::string& architecture = checkpoint_.architecture();
    if (!list_contains(kArchitectures, architecture, ", ")) {
      throw InputError("{} is of the architecture {:.80}, which minke does not run.", checkpoint_.name(), architecture)
          .with_fix("use one of {}.", kArchitectures);
    }
    refuse_unknown_features();
    write_decoder();
    write_rope();
    if (architecture.starts_with("deepseek") || architecture == "glm-dsa") {
      write_deepseek();
    } else {
      write_grouped_attention(architecture == "qwen3moe" ? "qwen3_moe" : architecture);
    }
    if (architecture == "qwen3moe") write_qwen_experts();
    return std::move(json_);
  }

 private:
  bool has(std::string_view key) const { return keys_.has(checkpoint_.key(key)); }

  int count(std::string_view key, std::optional<int> fallback = {}) const {
    return keys_.count(checkpoint_.key(key), fallback);
  }

  double number(std::string_view key, std::optional<double> fallback = {}) const {
    return keys_.number(checkpoint_.key(key), fallback);
  }

  bool layer_has(int layer, std::string_view tensor) const {
    return checkpoint_.find(fmt::format("blk.{}.{}", layer, tensor)) != nullptr;
  }

  void refuse_unknown_features() const {
    const auto refuse_unless = [&](std::string_view key, double neutral) {
      if (number(key, neutral) == neutral) return;
      throw InputError("{} sets {}, which minke does not implement.", checkpoint_.name(), checkpoint_.key(key));
    };
    for (const char* key : {"attention.sliding_window", "attention.scale", "attention.temperature_scale"}) {
      refuse_unless(key, 0);
    }
    for (const char* key : {"embedding_scale", "residual_scale", "logit_scale", "rope.scaling.attn_factor"}) {
      refuse_unless(key, 1);
    }
    if (checkpoint_.architecture() == "llama") refuse_unless("expert_count", 0);
  }

  void write_decoder() {
    const int drafting = count("nextn_predict_layers", 0);
    json_["vocab_size"] = checkpoint_.require("token_embd.weight").shape.front();
    json_["tie_word_embeddings"] = checkpoint_.find("output.weight") == nullptr;
    json_["num_hidden_layers"] = count("block_count") - drafting;
    json_["num_nextn_predict_layers"] = drafting;
    json_["hidden_size"] = count("embedding_length");
    json_["intermediate_size"] = count("feed_forward_length", 0);
    json_["num_attention_heads"] = count("attention.head_count");
    json_["max_position_embeddings"] = count("context_length");
    json_["rms_norm_eps"] = number("attention.layer_norm_rms_epsilon");
  }

  void write_rope() {
    json_["rope_theta"] = number("rope.freq_base", 10000);
    const std::string type = keys_.text(checkpoint_.key("rope.scaling.type"), "linear");
    const double factor = number("rope.scaling.factor", number("rope.scale_linear", 0));
    Json& rope = json_["rope_scaling"];
    if (type != "none" && factor != 0) {
      rope["rope_type"] = type;
      rope["factor"] = factor;
    }
    for (const auto& [ours, theirs] : {std::pair{"original_max_position_embeddings", "original_context_length"},
                                       {"beta_fast", "yarn_beta_fast"},
                                       {"beta_slow", "yarn_beta_slow"}}) {
      if (const std::string key = std::string("rope.scaling.") + theirs; has(key)) rope[ours] = number(key);
    }
    // Converters also put attn_factor here, which transformers ignores. It is below one, and YaRN's magnitude is not.
    if (const double magnitude = number("rope.scaling.yarn_attn_factor", 0); magnitude >= 1) {
      rope["attention_factor"] = magnitude;
    }
    if (const StoredTensor* divisors = checkpoint_.find("rope_freqs.weight")) {
      rope["frequency_divisors"] = read_divisors(*divisors);
    }
  }

  // Llama 3's scaling is stored as its result.
  std::vector<float> read_divisors(const StoredTensor& stored) const {
    const WeightFile& file = checkpoint_.file(stored.file);
    if (type_name(stored.type) != "F32" || stored.bytes > 1 << 16) file.fail("rope_freqs.weight is no short F32 list");
    std::vector<float> numbers(stored.bytes / sizeof(float));
    file.read(stored.offset, std::as_writable_bytes(std::span(numbers)));
    return numbers;
  }

  void write_grouped_attention(const std::string& model_type) {
    const HeadWidths widths = head_widths(checkpoint_);
    json_["model_type"] = model_type;
    json_["num_key_value_heads"] = count("attention.head_count_kv", count("attention.head_count"));
    json_["head_dim"] = widths.key;
    json_["partial_rotary_factor"] = 1.0 * widths.rotated / std::max(widths.key, 1);
    json_["attention_bias"] = layer_has(0, "attn_output.bias");
  }

  void write_qwen_experts() {
    json_["num_experts"] = count("expert_count");
    json_["num_experts_per_tok"] = count("expert_used_count");
    json_["moe_intermediate_size"] = count("expert_feed_forward_length");
    json_["norm_topk_prob"] = keys_.flag(checkpoint_.key("expert_weights_norm"), true);
  }

  void write_deepseek() {
    const HeadWidths widths = head_widths(checkpoint_);
    json_["q_lora_rank"] = count("attention.q_lora_rank", 0);
    json_["kv_lora_rank"] = count("attention.kv_lora_rank");
    json_["qk_nope_head_dim"] = widths.key - widths.rotated;
    json_["qk_rope_head_dim"] = widths.rotated;
    json_["v_head_dim"] = widths.value;

    json_["first_k_dense_replace"] = count("leading_dense_block_count", 0);
    json_["n_routed_experts"] = count("expert_count");
    json_["num_experts_per_tok"] = count("expert_used_count");
    json_["n_shared_experts"] = count("expert_shared_count", 0);
    json_["moe_intermediate_size"] = count("expert_feed_forward_length");
    write_routing();
    write_yarn_strength();
    if (has("attention.indexer.top_k")) write_indexer();
  }

  // Older files do not say how experts are grouped, or even scored. The number of experts tells the models apart.
  void write_routing() {
    constexpr int kSoftmax = 1;
    constexpr int kSigmoid = 2;
    const bool biased = layer_has(count("leading_dense_block_count", 0), "exp_probs_b.bias");
    const int gating = count("expert_gating_func", biased ? kSigmoid : kSoftmax);
    if (gating != kSoftmax && gating != kSigmoid) {
      throw InputError("{} scores its experts by function {}, and minke knows 1 (softmax) and 2 (sigmoid).",
                       checkpoint_.name(), gating);
    }
    const bool v2 = gating == kSoftmax && count("expert_count") == 160;
    const bool v3 = gating == kSigmoid && count("expert_count") == 256 && checkpoint_.architecture() != "glm-dsa";
    const int groups = std::max(count("expert_group_count", v2 || v3 ? 8 : 1), 1);
    json_["model_type"] = gating == kSigmoid ? "deepseek_v3" : "deepseek_v2";
    json_["topk_method"] = gating == kSigmoid ? "noaux_tc" : "group_limited_greedy";
    json_["n_group"] = groups;
    json_["topk_group"] = groups == 1 ? 1 : count("expert_group_used_count", v2 ? 3 : 4);
    json_["norm_topk_prob"] = keys_.flag(checkpoint_.key("expert_weights_norm"), false);
    json_["routed_scaling_factor"] = number("expert_weights_scale", 1);
  }

  void write_yarn_strength() {
    Json& rope = json_["rope_scaling"];
    if (!rope.contains("factor")) return;
    // The format has room for one of the two, and they are equal in every released model.
    rope["mscale"] = 10 * number("rope.scaling.yarn_log_multiplier", 0);
    rope["mscale_all_dim"] = 10 * number("rope.scaling.yarn_log_multiplier", 0);
    // Every Kimi-K2 from before converters wrote this key has that value. K2.5 has another, and came later.
    if (count("expert_count") == 384 && !rope.contains("beta_fast")) rope["beta_fast"] = 1;
  }

  void write_indexer() {
    const bool glm = checkpoint_.architecture() == "glm-dsa";
    json_["model_type"] = glm ? "glm_moe_dsa" : "deepseek_v32";
    json_["index_n_heads"] = count("attention.indexer.head_count");
    json_["index_head_dim"] = count("attention.indexer.key_length");
    json_["index_topk"] = count("attention.indexer.top_k");
    json_["index_topk_pattern"] = indexer_pattern(glm);
  }

  // F for a layer with an indexer of its own, and S for one that shares the choice of the layer before.
  std::string indexer_pattern(bool glm) const {
    std::string pattern;
    if (has("attention.indexer.types")) {
      for (const double own : keys_.numbers(checkpoint_.key("attention.indexer.types")))
        pattern += own != 0 ? 'F' : 'S';
      return pattern;
    }
    for (int layer = 0; layer_has(layer, "attn_norm.weight"); ++layer) {
      pattern += layer_has(layer, "indexer.attn_k.weight") ? 'F' : 'S';
    }
    // Some files of GLM-5.2 copy the indexers into the layers that share them. Only its context tells it from GLM-5.
    if (glm && count("context_length") >= 1 << 20 && !pattern.contains('S')) {
      for (size_t layer = 3; layer < pattern.size(); ++layer) pattern[layer] = layer % 4 == 2 ? 'F' : 'S';
    }
    return pattern;
  }

  const Checkpoint& checkpoint_;
  const Metadata& keys_;
  Json json_;
};

}  // namespace

Config model_config(const Checkpoint& checkpoint, std::string_view overrides) {
  return overridden_config(ConfigWriter(checkpoint).write(), checkpoint.name(), overrides);
}

Config generation_config(const Checkpoint& checkpoint) {
  const Metadata& keys = checkpoint.metadata();
  Json json = Json::object();
  for (const char* token : {"eos", "eot", "eom"}) {
    const std::string key = fmt::format("tokenizer.ggml.{}_token_id", token);
    if (keys.has(key)) json["eos_token_id"].push_back(keys.count(key));
  }
  for (const auto& [ours, theirs] : {std::pair{"temperature", "temp"},
                                     {"top_p", "top_p"},
                                     {"top_k", "top_k"},
                                     {"min_p", "min_p"},
                                     {"repetition_penalty", "penalty_repeat"}}) {
    if (const std::string key = std::string("general.sampling.") + theirs; keys.has(key)) json[ours] = keys.number(key);
  }
  return {std::move(json), checkpoint.name()};
}

HeadWidths head_widths(const Checkpoint& checkpoint) {
  const auto count = [&](const std::string& key, std::optional<int> fallback = {}) {
    return checkpoint.metadata().count(checkpoint.key(key), fallback);
  };
  // Newer files of latent attention give the cache's widths under the plain keys.
  const int even_share = count("embedding_length") / std::max(count("attention.head_count"), 1);
  const auto width = [&](const std::string& key) { return count(key + "_mla", count(key, even_share)); };
  const int key = width("attention.key_length");
  return {key, count("rope.dimension_count", key), width("attention.value_length")};
}

}  // namespace minke::gguf
