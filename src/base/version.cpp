#include "base/version.h"

namespace minke {

std::string_view version() { return MINKE_VERSION; }

}  // namespace minke
