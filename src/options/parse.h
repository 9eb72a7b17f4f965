#pragma once

#include <span>
#include <string>

#include "options/settings.h"

namespace minke {

// Follows the rules of Python's argparse, as SGLang does: an exact name or else a unique prefix, `--flag=value`, and
// the last repeat wins. The model may be given without its flag. Flags also come from a --config file and from the
// environment. Throws an InputError, which never quotes a key.
Settings parse_settings(std::span<const std::string> arguments);

}  // namespace minke
