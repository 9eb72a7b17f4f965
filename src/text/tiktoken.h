#pragma once

#include <filesystem>
#include <vector>

#include "text/tokenizer_spec.h"

namespace minke {

// Reads Kimi's tiktoken.model, which has a line for each token: its bytes in base64, and its rank. `named` are the
// added tokens of tokenizer_config.json. Throws an InputError that names the file and the line at fault.
TokenizerSpec read_tiktoken(const std::filesystem::path& path, std::vector<AddedToken> named);

}  // namespace minke
