#include "models/passes.h"

#include "base/error.h"

namespace minke::models {
namespace {

void refuse_unknown_features(const Config& config) {
  if (const std::string activation = config.text("hidden_act", "silu"); activation != "silu" && activation != "swish") {
    throw InputError("{} sets hidden_act to {:.40}, and minke computes only silu.", config.name(), activation);
  }
  for (const std::string_view key : {"mlp_bias", "use_sliding_window"}) {
    if (config.flag(key, false)) throw InputError("{} sets {}, which minke does not implement.", config.name(), key);
  }
  for (const std::string& type : config.texts("layer_types")) {
    if (type == "full_attention" || (type == "deepseek_sparse_attention" && config.has("index_topk"))) continue;
    throw InputError("{} has a layer of type {:.40}, and minke computes only full_attention.", config.name(), type);
  }
}

Value embed(Builder& b, const Config& config, const Module& model) {
  return b.embed(model / "embed_tokens", config.size("vocab_size"), config.size("hidden_size"));
}

void add_layer(Builder& b, const Decoder& decoder, Value stream, const Module& layer, int index, float epsilon) {
  b.add(decoder.attention(b, b.norm(stream, {layer / "input_layernorm", epsilon}), layer / "self_attn", index));
  b.add(decoder.feed_forward(b, b.norm(stream, {layer / "post_attention_layernorm", epsilon}), layer / "mlp", index));
}

std::optional<Module> head(const Config& config, std::string_view prefix) {
  if (config.flag("tie_word_embeddings", false)) return std::nullopt;
  return Module{std::string(prefix) + "lm_head"};
}

}  // namespace

Program decoder_pass(Builder b, const Config& config, const Decoder& decoder, std::string_view prefix, bool feeds_mtp) {
  refuse_unknown_features(config);
  const std::string start = std::string(prefix) + decoder.prefix;
  const Module model{start + "model"};
  const float epsilon = norm_epsilon(config);
  const int layers = config.size("num_hidden_layers");

  const Value stream = embed(b, config, model);
  for (int i = 0; i < layers; ++i) add_layer(b, decoder, stream, model / "layers" / i, i, epsilon);
  const Value hidden = b.norm(stream, {model / "norm", epsilon});
  if (feeds_mtp) b.hand_over(hidden, Rows::Tokens);

  b.allow_spare_tensors("rotary_emb.inv_freq");
  b.allow_spare_tensors("lm_head.weight");
  if (const auto layer = mtp_layer(config)) b.allow_spare_tensors(start + (*layer / "").path);
  for (const std::string& spare : decoder.spare_tensors) b.allow_spare_tensors(spare);
  return std::move(b).sample(hidden, head(config, start));
}

// The layer's own copies of the embedding and the head are left in the files.
Program mtp_pass(Builder b, const Config& config, const Decoder& decoder, const Module& layer) {
  const float epsilon = norm_epsilon(config);
  const Value token = embed(b, config, {decoder.prefix + "model"});
  const Value state = b.read_hidden(token.width);
  const Value both = b.norms_side_by_side(token, {layer / "enorm", epsilon}, state, {layer / "hnorm", epsilon});
  const Value stream = b.linear(both, {{layer / "eh_proj", token.width}});
  add_layer(b, decoder, stream, layer, config.size("num_hidden_layers"), epsilon);
  const Value hidden = b.norm(stream, {layer / "shared_head" / "norm", epsilon});
  b.hand_over(hidden, Rows::Outputs);
  return std::move(b).sample(hidden, head(config, decoder.prefix));
}

std::optional<Module> mtp_layer(const Config& config) {
  if (config.count("num_nextn_predict_layers", config.count("num_mtp_layers", 0)) == 0) return std::nullopt;
  return Module{"model"} / "layers" / config.size("num_hidden_layers");
}

}  // namespace minke::models
