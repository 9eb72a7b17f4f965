#pragma once

#include <filesystem>
#include <string_view>

#include "checkpoint/config.h"

namespace minke {

// With its keys replaced by those of `overrides`, the text of a JSON object. Those of a `text_config` move to the top.
Config overridden_config(Json config, std::string name, std::string_view overrides);

// The folder's config.json, likewise. An msModelSlim description becomes its quantization_config.
Config read_model_config(const std::filesystem::path& folder, std::string_view overrides);

// The folder's generation_config.json, which is empty if there is none.
Config read_generation_config(const std::filesystem::path& folder);

}  // namespace minke
