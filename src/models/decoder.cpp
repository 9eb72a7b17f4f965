#include "models/decoder.h"

#include <cmath>

#include "base/error.h"
#include "models/rope.h"

namespace minke::models {
namespace {

// The angles are computed once, by the first layer that needs them.
auto shared_rotation(Rope rope, Pairing pairing) {
  return [rope = std::move(rope), pairing, made = std::optional<Rotation>()](Builder& b) mutable {
    if (!made) made = b.rotation(rope, pairing);
    return *made;
  };
}

}  // namespace

float norm_epsilon(const Config& config) {
  const double epsilon = config.number("rms_norm_eps", 1e-6);
  if (epsilon < 0) throw InputError("rms_norm_eps in {} must not be negative.", config.name());
  return static_cast<float>(epsilon);
}

Block grouped_attention(const Config& config, const GroupedAttention& options) {
  const int64_t heads = config.size("num_attention_heads");
  const int64_t key_heads = config.size("num_key_value_heads", heads);
  const int64_t fallback = options.default_head_width ? options.default_head_width : config.size("hidden_size") / heads;
  const int width = config.size("head_dim", fallback);
  const float epsilon = norm_epsilon(config);
  auto rotation = shared_rotation(read_rope(config, width), Pairing::HalfSplit);

  return [=](Builder& b, Value in, const Module& m, int) mutable {
    AttentionSpec spec{.head_width = width, .rotation = rotation(b), .scale = 1 / std::sqrt(static_cast<float>(width))};
    if (options.head_norms) {
      spec.query_norm = {m / "q_norm", epsilon};
      spec.key_norm = {m / "k_norm", epsilon};
    }
    const int64_t q = heads * width;
    const int64_t kv = key_heads * width;
    const Value qkv = b.linear(in, {{m / "q_proj", q}, {m / "k_proj", kv}, {m / "v_proj", kv}}, options.input_bias);
    const Value mixed = b.attention(qkv.columns(0, q), qkv.columns(q, kv), qkv.columns(q + kv, kv), spec);
    return b.linear(mixed, {{m / "o_proj", in.width}}, options.output_bias);
  };
}

Block latent_attention(const Config& config, std::optional<Indexer> indexer) {
  // The two inner norms ignore rms_norm_eps, as they do in DeepSeek's code and in transformers.
  constexpr float kEpsilon = 1e-6F;
  if (config.flag("attention_bias", false)) {
    throw InputError("{} sets attention_bias, which minke does not implement for latent attention.", config.name());
  }
  const int query_rank = config.is_null("q_lora_rank") ? 0 : config.count("q_lora_rank", 1536);
  const int rotated = config.size("qk_rope_head_dim");
  const Pairing pairing = config.flag("rope_interleave", true) ? Pairing::Interleaved : Pairing::HalfSplit;
  auto rotation = shared_rotation(read_rope(config, rotated), pairing);
  const int key_width = config.size("kv_lora_rank") + rotated;

  LatentAttentionSpec spec{.heads = config.size("num_attention_heads"),
                           .plain_width = config.size("qk_nope_head_dim"),
                           .value_width = config.size("v_head_dim")};
  spec.scale = static_cast<float>(yarn_softmax_factor(config) / std::sqrt(spec.plain_width + rotated));
  const int64_t query_width = int64_t{spec.heads} * (spec.plain_width + rotated);

  return [=](Builder& b, Value in, const Module& m, int layer) mutable {
    spec.up = m / "kv_b_proj";
    spec.rotation = rotation(b);
    const Projection first =
        query_rank ? Projection{m / "q_a_proj", query_rank} : Projection{m / "q_proj", query_width};
    const Value both = b.linear(in, {first, {m / "kv_a_proj_with_mqa", key_width}});
    const Value key = both.columns(first.width, key_width);
    const CacheId cache = b.store_latent(key, {m / "kv_a_layernorm", kEpsilon}, spec.rotation);
    Value query = both.columns(0, first.width);
    if (query_rank) {
      query = b.norm(query, {m / "q_a_layernorm", kEpsilon});
      if (indexer) spec.chosen = indexer->choose(b, in, query, spec.rotation.angles, m / "indexer", layer);
      query = b.linear(query, {{m / "q_b_proj", query_width}});
    }
    return b.linear(b.latent_attention(query, cache, spec), {{m / "o_proj", in.width}});
  };
}

Block dense_mlp(const Config& config) {
  return
      [&config](Builder& b, Value in, const Module& m, int) { return b.mlp(in, m, config.size("intermediate_size")); };
}

Block deepseek_mixture(const Config& config, op::Routing routing, bool choice_bias) {
  routing.chosen = config.size("num_experts_per_tok");
  const int experts = config.size("n_routed_experts");
  const int width = config.size("moe_intermediate_size");
  const int64_t shared_width = int64_t{width} * config.count("n_shared_experts", 0);
  const int first = config.count("first_k_dense_replace");
  const int period = config.size("moe_layer_freq", 1);
  const std::vector<std::string> types = config.texts("mlp_layer_types");

  return [=, dense = dense_mlp(config)](Builder& b, Value in, const Module& m, int layer) {
    const bool listed = layer < std::ssize(types);
    if (listed ? types[layer] != "sparse" : layer < first || layer % period != 0) return dense(b, in, m, layer);
    return b.mixture(in, {m, experts, width, shared_width, choice_bias, routing});
  };
}

}  // namespace minke::models
