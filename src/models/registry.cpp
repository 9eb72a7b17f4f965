#include "models/registry.h"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "base/error.h"
#include "models/architectures.h"
#include "models/passes.h"
#include "models/rope.h"

namespace minke {
namespace {

struct Architecture {
  std::string_view name;
  std::string_view model_type;
  models::Decoder (*describe)(const Config&);
};

constexpr std::array kArchitectures{
    Architecture{"LlamaForCausalLM", "llama", models::llama},
    Architecture{"Qwen2ForCausalLM", "qwen2", models::qwen2},
    Architecture{"Qwen3ForCausalLM", "qwen3", models::qwen3},
    Architecture{"Qwen3MoeForCausalLM", "qwen3_moe", models::qwen3_moe},
    Architecture{"DeepseekV2ForCausalLM", "deepseek_v2", models::deepseek_v2},
    Architecture{"DeepseekV3ForCausalLM", "deepseek_v3", models::deepseek_v3},
    Architecture{"DeepseekV3ForCausalLM", "kimi_k2", models::deepseek_v3},
    Architecture{"DeepseekV32ForCausalLM", "deepseek_v32", models::deepseek_v32},
    Architecture{"GlmMoeDsaForCausalLM", "glm_moe_dsa", models::glm_moe_dsa},
    Architecture{"KimiK25ForConditionalGeneration", "kimi_k25", models::kimi_k25},
    Architecture{"Kimi_K25ForConditionalGeneration", "kimi_k25", models::kimi_k25},  // as transformers saves it
};

const Architecture& architecture_of(const Config& config) {
  // The class says more than the type does: a llama with a classifier head is not one to generate with.
  const std::vector<std::string> names = config.texts("architectures");
  const std::string wanted = names.empty() ? config.text("model_type") : names.front();
  std::vector<std::string_view> known;
  for (const Architecture& architecture : kArchitectures) {
    if (wanted == architecture.name || wanted == architecture.model_type) return architecture;
    if (!std::ranges::contains(known, architecture.name)) known.push_back(architecture.name);
  }
  throw InputError("The architecture {:.80} is not one that minke runs.", wanted)
      .with_fix("use one of {}.", fmt::join(known, ", "));
}

models::Decoder describe(const Config& config) { return architecture_of(config).describe(config); }

Model build_main_pass(const Config& config, bool feeds_mtp) {
  return {std::string(architecture_of(config).name), models::context_length(config),
          models::decoder_pass({}, config, describe(config), "", feeds_mtp)};
}

}  // namespace

Model build_model(const Config& config) { return build_main_pass(config, /*feeds_mtp=*/false); }

Model build_model_with_mtp(const Config& config, const std::string& layer) {
  Model model = build_main_pass(config, /*feeds_mtp=*/true);
  model.program = models::mtp_pass(Builder(std::move(model.program)), config, describe(config), {layer});
  return model;
}

Model build_model_with_draft(const Config& config, const Config& draft, std::string_view prefix) {
  Model model = build_model(config);
  if (draft.size("vocab_size") != model.program.vocabulary) {
    throw InputError("The draft model has a vocabulary of {} tokens, and the model one of {}.",
                     draft.size("vocab_size"), model.program.vocabulary)
        .with_fix("use a draft model with the same vocabulary, or --speculative-algorithm NGRAM, which needs none.");
  }
  model.program = models::decoder_pass(Builder(std::move(model.program)), draft, describe(draft), prefix);
  return model;
}

}  // namespace minke
