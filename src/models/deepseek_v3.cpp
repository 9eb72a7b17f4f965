#include "base/error.h"
#include "models/architectures.h"

namespace minke::models {

Decoder deepseek_v3(const Config& config) {
  if (config.text("scoring_func", "sigmoid") != "sigmoid" || config.text("topk_method", "noaux_tc") != "noaux_tc") {
    throw InputError("DeepSeek-V3 routes by sigmoid and noaux_tc, and {} says otherwise.", config.name());
  }
  const op::Routing routing{.score = op::Routing::Score::Sigmoid,
                            .groups = config.size("n_group"),
                            .kept_groups = config.size("topk_group"),
                            .group_members = 2,
                            .normalise = config.flag("norm_topk_prob", true),
                            .scale = static_cast<float>(config.number("routed_scaling_factor", 2.5))};
  return {latent_attention(config), deepseek_mixture(config, routing, /*choice_bias=*/true)};
}

}  // namespace minke::models
