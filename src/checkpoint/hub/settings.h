#pragma once

#include <filesystem>
#include <string>

namespace minke::hub {

// How to reach the hub and where to keep its files, as huggingface_hub's environment variables say.
struct Settings {
  std::string endpoint;  // without a final slash
  std::filesystem::path cache;
  bool offline = false;
  std::string token;                 // if empty, the token file's is used
  std::filesystem::path token_file;  // need not exist
  std::string ca_bundle;             // empty for libcurl's own
  std::string plain_http_proxy;      // libcurl reads every other proxy variable itself
  long stall_seconds = 30;           // how long a connection may be silent
};

// `download_dir`, unless empty, replaces the cache that the environment names.
Settings read_settings(const std::string& download_dir);

}  // namespace minke::hub
