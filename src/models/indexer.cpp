#include "models/indexer.h"

#include <algorithm>

#include "base/error.h"

namespace minke::models {
namespace {

// A config says it in one of three ways, of which the first wins.
std::vector<bool> sharing_layers(const Config& config) {
  const int layers = config.size("num_hidden_layers");
  const std::string_view key = config.has("indexer_types") ? "indexer_types" : "index_topk_pattern";
  std::vector<bool> shares;
  if (!config.has(key)) {
    const int period = std::max(config.count("index_topk_freq", 1), 1);
    const int offset = config.count("index_skip_topk_offset", 2);
    for (int i = 0; period > 1 && i < layers; ++i) shares.push_back(std::max(i - offset + 1, 0) % period != 0);
  }
  for (const std::string& type : config.texts(key)) {
    if (type == "full" || type == "shared") {
      shares.push_back(type == "shared");
    } else if (type.find_first_not_of("FS") == std::string::npos) {
      for (const char letter : type) shares.push_back(letter == 'S');
    } else {
      throw InputError("{} in {} has {:.40}, and minke knows full and shared.", key, config.name(), type);
    }
  }
  if (config.has(key) && std::ssize(shares) < layers) {
    throw InputError("{} in {} covers {} of the {} layers.", key, config.name(), shares.size(), layers);
  }
  if (!shares.empty() && shares.front()) {
    throw InputError("{} makes the first layer's indexer shared, but no layer comes before it.", config.name());
  }
  shares.resize(std::min<size_t>(shares.size(), layers));
  return shares;
}

}  // namespace

Indexer::Indexer(const Config& config, Pairing pairing)
    : spec_{.heads = config.size("index_n_heads"),
            .head_width = config.size("index_head_dim"),
            .chosen = config.size("index_topk")},
      shares_(sharing_layers(config)) {
  const bool interleaved = config.flag("indexer_rope_interleave", pairing == Pairing::Interleaved);
  spec_.rotation.pairing = interleaved ? Pairing::Interleaved : Pairing::HalfSplit;
  if (spec_.head_width < config.size("qk_rope_head_dim")) {
    throw InputError("index_head_dim in {} must be at least qk_rope_head_dim.", config.name());
  }
  if (config.is_null("q_lora_rank") || config.count("q_lora_rank", 1) == 0) {
    throw InputError("{} has no q_lora_rank, which the indexer needs.", config.name());
  }
}

Value Indexer::choose(Builder& b, Value in, Value query, Value angles, const Module& module, int layer) {
  if (layer < std::ssize(shares_) && shares_[layer]) {
    b.allow_spare_tensors((module / "").path);
    return chosen_;
  }
  spec_.module = module;
  spec_.rotation.angles = angles;
  return chosen_ = b.choose_keys(in, query, spec_);
}

}  // namespace minke::models
