#pragma once

#include <string>
#include <utility>
#include <vector>

#include "checkpoint/gguf/metadata.h"
#include "text/tokenizer_spec.h"

namespace minke {

struct GgufTokenizer {
  TokenizerSpec spec;
  std::vector<std::pair<std::string, std::string>> special_tokens;  // `bos_token` and the like
  // Those that end a turn by convention. The format has no room for a list, and often names only one of them.
  std::vector<TokenId> end_tokens;
};

// Throws an InputError that names the file and whatever in it is damaged or is not a known byte-level BPE.
GgufTokenizer read_gguf_tokenizer(const gguf::Metadata& keys);

}  // namespace minke
