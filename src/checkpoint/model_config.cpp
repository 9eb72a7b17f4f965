#include "checkpoint/model_config.h"

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/quantised/modelslim_files.h"

namespace minke {
namespace {

// A model that also takes images nests the settings of its language model.
void lift_text_config(Json& config, bool wins) {
  const auto found = config.find("text_config");
  if (found == config.end() || !found->is_object()) return;
  const Json nested = std::move(*found);
  config.erase(found);
  for (const auto& [key, value] : nested.items()) {
    if (wins || config[key].is_null()) config[key] = value;
  }
}

}  // namespace

Config overridden_config(Json config, std::string name, std::string_view overrides) {
  if (config.is_object()) {
    lift_text_config(config, /*wins=*/false);
    config.update(parse_json(overrides, "--json-model-override-args"));
    lift_text_config(config, /*wins=*/true);
  }
  return {std::move(config), std::move(name)};
}

Config read_model_config(const std::filesystem::path& folder, std::string_view overrides) {
  const std::filesystem::path path = folder / "config.json";
  if (!std::filesystem::exists(path)) {
    throw InputError("{} has no config.json.", folder.string())
        .with_fix("name a folder that holds a Hugging Face model.");
  }
  Json config = read_json(path);
  if (const auto names = modelslim::files_in(folder, modelslim::is_description); config.is_object() && !names.empty()) {
    Json description = read_json(folder / names.front());
    if (!description.is_object()) throw InputError("{} must hold a JSON object.", (folder / names.front()).string());
    description["quant_method"] = "modelslim";
    config["quantization_config"] = std::move(description);
  }
  return overridden_config(std::move(config), "config.json", overrides);
}

Config read_generation_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "generation_config.json";
  return {std::filesystem::exists(path) ? read_json(path) : Json::object(), "generation_config.json"};
}

}  // namespace minke
