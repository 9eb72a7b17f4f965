#pragma once

#include <string>

namespace minke {

// The file of certificate authorities to trust: the one that the environment names, else the one that came in minke's
// archive. Empty for libcurl's own.
std::string certificate_bundle();

}  // namespace minke
