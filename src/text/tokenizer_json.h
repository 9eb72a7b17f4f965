#pragma once

#include <filesystem>
#include <vector>

#include "base/json_fwd.h"
#include "text/tokenizer_spec.h"

namespace minke {

// Reads Hugging Face's tokenizer.json. `config` is tokenizer_config.json, which may list more added tokens. Throws an
// InputError that names the file and whatever in it is damaged or is not byte-level BPE.
TokenizerSpec read_tokenizer_json(const std::filesystem::path& path, const Json& config);

// The added tokens of tokenizer_config.json alone.
std::vector<AddedToken> read_added_tokens(const std::filesystem::path& path, const Json& config);

}  // namespace minke
