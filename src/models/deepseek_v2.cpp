#include "base/error.h"
#include "models/architectures.h"

namespace minke::models {

Decoder deepseek_v2(const Config& config) {
  const std::string method = config.text("topk_method", "greedy");
  // No released V2 sets norm_topk_prob, and DeepSeek's code and transformers disagree on what it would mean.
  if ((method != "greedy" && method != "group_limited_greedy") || config.text("scoring_func", "softmax") != "softmax" ||
      config.flag("norm_topk_prob", false)) {
    throw InputError(
        "DeepSeek-V2 routes by softmax, greedy or group_limited_greedy, without norm_topk_prob, and {} says otherwise.",
        config.name());
  }
  op::Routing routing{.scale = static_cast<float>(config.number("routed_scaling_factor", 1))};
  if (method == "group_limited_greedy") {
    routing.groups = config.size("n_group");
    routing.kept_groups = config.size("topk_group");
  }
  return {latent_attention(config), deepseek_mixture(config, routing, /*choice_bias=*/false)};
}

}  // namespace minke::models
