#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/tokenizer_spec.h"

namespace minke {

inline constexpr const char* kGpt2Split =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// For files that do not say how text is normalised and split: a spec that has only that part, as the tokenizer of that
// family has it. The names are those of GGUF's tokenizer.ggml.pre.
std::optional<TokenizerSpec> named_pre_tokenizer(std::string_view name);

std::string pre_tokenizer_names();

}  // namespace minke
