#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace minke {

// All that a model folder says about text.
struct ModelText {
  Tokenizer tokenizer;
  ChatTemplate chat_template;
  std::optional<TokenId> eos_token;  // the tokenizer's; the model's own configs may name more
  std::vector<std::string> notes;    // what looks wrong, but leaves the model usable
};

// Reads tokenizer.json and, where present, tokenizer_config.json, special_tokens_map.json, chat_template.jinja and
// chat_template.json. `template_file`, unless empty, replaces the folder's template: Jinja, or a .json file with a
// `chat_template` field. Throws an InputError if the tokenizer or `template_file` is unusable.
ModelText load_model_text(const std::filesystem::path& folder, const std::filesystem::path& template_file = {});

// For the memory plan: about what load_model_text adds to resident memory, given the size of tokenizer.json.
constexpr int64_t estimate_text_bytes(int64_t tokenizer_file_bytes) { return (2 << 20) + tokenizer_file_bytes * 5 / 4; }

}  // namespace minke
