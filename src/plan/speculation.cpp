#include "plan/speculation.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/ranges.h>

#include "base/error.h"
#include "models/passes.h"

namespace minke {
namespace {

// SGLang's defaults, less the token that every step has anyway.
constexpr int kDraftPassDepth = 3;
constexpr int kNgramDepth = 11;

void note_idle_flags(const Settings& settings, std::vector<std::string>& notes) {
  const std::optional<Drafter> drafter = drafter_of(settings);
  std::vector<std::string_view> idle;
  const auto check = [&](std::string_view flag, bool given, bool used) {
    if (given && !used) idle.push_back(flag);
  };
  const bool ngram = drafter == Drafter::Ngram;
  const bool any = drafter.has_value();
  check("--speculative-draft-model-path", !settings.speculative_draft_model_path.empty(), any && !ngram);
  check("--speculative-draft-model-revision", !settings.speculative_draft_model_revision.empty(),
        wants_draft_checkpoint(settings));
  check("--speculative-num-steps", settings.speculative_num_steps.has_value(), any);
  check("--speculative-num-draft-tokens", settings.speculative_num_draft_tokens.has_value(), any);
  check("--speculative-eagle-topk", settings.speculative_eagle_topk.has_value(), any);
  check("--speculative-ngram-min-match-window-size", settings.speculative_ngram_min_match_window_size.has_value(),
        ngram);
  check("--speculative-ngram-max-match-window-size", settings.speculative_ngram_max_match_window_size.has_value(),
        ngram);
  check("--disable-speculative-backoff", settings.disable_speculative_backoff, any);
  if (idle.empty()) return;
  const std::string algorithm = any ? settings.speculative_algorithm : "off";
  notes.push_back(fmt::format("Without effect, because speculation is {}: {}.", algorithm, fmt::join(idle, ", ")));
}

// As in SGLang, a draft pass goes by the steps and NGRAM by the tokens.
int choose_depth(const Settings& settings, Drafter drafter, std::vector<std::string>& notes) {
  const std::optional<int> steps = settings.speculative_num_steps;
  const std::optional<int> drafts = settings.speculative_num_draft_tokens.transform([](int all) { return all - 1; });
  const int depth = drafter == Drafter::Ngram ? drafts.value_or(steps.value_or(kNgramDepth))
                                              : steps.value_or(drafts.value_or(kDraftPassDepth));
  if (settings.speculative_eagle_topk.value_or(1) > 1) {
    notes.push_back(fmt::format("--speculative-eagle-topk {} asks for a tree of drafts; minke checks a chain of {}.",
                                *settings.speculative_eagle_topk, depth));
  } else if (steps && drafts && steps != drafts) {
    notes.push_back(fmt::format(
        "--speculative-num-steps {} and --speculative-num-draft-tokens {} disagree; a step checks up to {} drafts.",
        *steps, *drafts + 1, depth));
  }
  return depth;
}

void choose_windows(const Settings& settings, Speculation& speculation) {
  const std::optional<int> longest = settings.speculative_ngram_max_match_window_size;
  speculation.shortest_match = settings.speculative_ngram_min_match_window_size.value_or(speculation.shortest_match);
  speculation.longest_match = longest.value_or(std::max(speculation.longest_match, speculation.shortest_match));
  if (speculation.shortest_match <= speculation.longest_match) return;
  throw InputError("--speculative-ngram-min-match-window-size {} is more than the largest window, {}.",
                   speculation.shortest_match, speculation.longest_match)
      .with_fix("lower it, or raise --speculative-ngram-max-match-window-size.");
}

// A config may announce a layer that its files lack.
std::optional<std::string> find_mtp_layer(const SpeculationInput& input) {
  const Config* draft = input.draft_config;
  std::optional<Module> layer = models::mtp_layer(draft != nullptr ? *draft : input.config);
  if (!layer) return std::nullopt;
  if (draft != nullptr) {
    // An export of the layer alone calls it the model's only one.
    if (draft->size("num_hidden_layers") == 1) layer = Module{"model"} / "layers" / 0;
    layer->path.insert(0, kDraftPrefix);
  }
  if (input.tensors != nullptr && input.tensors->find((*layer / "eh_proj.weight").path) == nullptr) return std::nullopt;
  return layer->path;
}

bool add_mtp(const SpeculationInput& input, Model& model, std::vector<std::string>& notes) {
  const bool separate = input.draft_config != nullptr;
  const std::optional<std::string> layer = find_mtp_layer(input);
  if (layer) {
    model = build_model_with_mtp(input.config, *layer);
  } else {
    notes.push_back(fmt::format(
        "{} has no MTP layer, so the model is served without speculation; --speculative-algorithm NGRAM needs none.",
        separate ? input.settings.speculative_draft_model_path : input.settings.model_path));
  }
  if (separate) model.program.spare_tensors.emplace_back(kDraftPrefix);
  return layer.has_value();
}

void add_draft_model(const SpeculationInput& input, Model& model) {
  if (input.draft_config == nullptr) {
    throw InputError("--speculative-algorithm STANDALONE needs a draft model.")
        .with_fix("name a small model with the same vocabulary in --speculative-draft-model-path.");
  }
  model = build_model_with_draft(input.config, *input.draft_config, kDraftPrefix);
}

}  // namespace

std::optional<Drafter> drafter_of(const Settings& settings) {
  const std::string& algorithm = settings.speculative_algorithm;
  if (algorithm.empty()) return std::nullopt;
  if (algorithm == "NGRAM") return Drafter::Ngram;
  return algorithm == "STANDALONE" ? Drafter::Model : Drafter::Mtp;
}

std::string_view drafter_name(Drafter drafter) {
  return std::array{"n-grams", "MTP", "a draft model"}[std::to_underlying(drafter)];
}

bool wants_draft_checkpoint(const Settings& settings) {
  const std::string& path = settings.speculative_draft_model_path;
  const std::optional<Drafter> drafter = drafter_of(settings);
  return !path.empty() && (drafter == Drafter::Model || (drafter == Drafter::Mtp && path != settings.model_path));
}

bool wants_draft_weights(const Settings& settings, const Config& draft_config) {
  return drafter_of(settings) == Drafter::Model || models::mtp_layer(draft_config);
}

std::optional<Speculation> plan_speculation(const SpeculationInput& input, Model& model,
                                            std::vector<std::string>& notes) {
  const Settings& settings = input.settings;
  note_idle_flags(settings, notes);
  const std::optional<Drafter> drafter = drafter_of(settings);
  if (!drafter || (drafter == Drafter::Mtp && !add_mtp(input, model, notes))) return std::nullopt;
  if (drafter == Drafter::Model) add_draft_model(input, model);

  Speculation speculation{.drafter = *drafter,
                          .depth = choose_depth(settings, *drafter, notes),
                          .backs_off = !settings.disable_speculative_backoff,
                          .hidden_width = model.program.hidden_width};
  if (drafter == Drafter::Ngram) choose_windows(settings, speculation);
  return speculation;
}

}  // namespace minke
