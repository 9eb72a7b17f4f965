#include "checkpoint/model_config.h"

#include "base/error.h"
#include "base/json.h"

namespace minke {

Config overridden_config(Json config, std::string name, std::string_view overrides) {
  if (config.is_object()) config.update(parse_json(overrides, "--json-model-override-args"));
  return {std::move(config), std::move(name)};
}

Config read_model_config(const std::filesystem::path& folder, std::string_view overrides) {
  const std::filesystem::path path = folder / "config.json";
  if (!std::filesystem::exists(path)) {
    throw InputError("{} has no config.json.", folder.string())
        .with_fix("name a folder that holds a Hugging Face model.");
  }
  return overridden_config(read_json(path), "config.json", overrides);
}

Config read_generation_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "generation_config.json";
  return {std::filesystem::exists(path) ? read_json(path) : Json::object(), "generation_config.json"};
}

}  // namespace minke
