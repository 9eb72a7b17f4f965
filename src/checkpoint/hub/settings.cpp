#include "checkpoint/hub/settings.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "base/bytes.h"
#include "base/certificates.h"
#include "base/error.h"
#include "base/split.h"

namespace minke::hub {
namespace {

// The first that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

// No shell expands the tilde in a Dockerfile's or a pod's variables.
std::filesystem::path expand_home(const std::string& path) {
  return path == "~" || path.starts_with("~/") ? variable({"HOME"}, ".") + path.substr(1) : path;
}

bool is_on(std::string_view value) { return list_contains("1 on yes true", lower_case(value)); }

}  // namespace

Settings read_settings(const std::string& download_dir) {
  const std::string home = variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  const std::string cache = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub");
  Settings settings{.endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co"),
                    .cache = expand_home(download_dir.empty() ? cache : download_dir),
                    .offline = is_on(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
                    .token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}),
                    .token_file = expand_home(variable({"HF_TOKEN_PATH"}, home + "/token")),
                    .ca_bundle = certificate_bundle()};

  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (settings.endpoint.starts_with("http://")) {
    settings.plain_http_proxy = variable({"http_proxy", "HTTP_PROXY"});
  } else if (!settings.endpoint.starts_with("https://")) {
    throw InputError("HF_ENDPOINT must start with https:// or http://.");
  }

  if (const std::string text = variable({"HF_HUB_DOWNLOAD_TIMEOUT"}); !text.empty()) {
    const auto seconds = parse_number(text);
    if (!seconds) throw InputError("HF_HUB_DOWNLOAD_TIMEOUT must be a number of seconds, not '{:.80}'.", text);
    settings.stall_seconds = static_cast<long>(std::clamp(*seconds, 1.0, 3600.0));
  }
  return settings;
}

}  // namespace minke::hub
