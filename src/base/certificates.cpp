#include "base/certificates.h"

#include <cstdlib>
#include <filesystem>

namespace minke {

std::string certificate_bundle() {
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  const auto shipped = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../share/minke/cacert.pem";
  std::error_code hidden;
  return std::filesystem::exists(shipped, hidden) ? shipped.string() : "";
}

}  // namespace minke
