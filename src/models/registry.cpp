#include "models/registry.h"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "base/error.h"
#include "models/architectures.h"
#include "models/rope.h"

namespace minke {
namespace {

struct Architecture {
  std::string_view name;
  std::string_view model_type;
  Program (*build)(const Config&);
};

constexpr std::array kArchitectures{
    Architecture{"LlamaForCausalLM", "llama", models::llama},
    Architecture{"Qwen2ForCausalLM", "qwen2", models::qwen2},
    Architecture{"Qwen3ForCausalLM", "qwen3", models::qwen3},
    Architecture{"Qwen3MoeForCausalLM", "qwen3_moe", models::qwen3_moe},
    Architecture{"DeepseekV2ForCausalLM", "deepseek_v2", models::deepseek_v2},
    Architecture{"DeepseekV3ForCausalLM", "deepseek_v3", models::deepseek_v3},
};

}  // namespace

Model build_model(const Config& config) {
  // The class says more than the type does: a llama with a classifier head is not one to generate with.
  const std::vector<std::string> names = config.texts("architectures");
  const std::string wanted = names.empty() ? config.text("model_type") : names.front();
  std::vector<std::string_view> known;
  for (const auto& [name, model_type, build] : kArchitectures) {
    if (wanted == name || wanted == model_type)
      return {std::string(name), models::context_length(config), build(config)};
    known.push_back(name);
  }
  throw InputError("The architecture {:.80} is not one that minke runs.", wanted)
      .with_fix("use one of {}.", fmt::join(known, ", "));
}

}  // namespace minke
