#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace minke {

class ModelFolder;

// All that a model's files say about text.
struct ModelText {
  Tokenizer tokenizer;
  ChatTemplate chat_template;
  std::vector<TokenId> end_tokens;  // the tokenizer's, with its EOS first; the model's own configs may name more
  std::vector<std::string> notes;   // what looks wrong, but leaves the model usable
  uint64_t bytes = 0;               // about what this adds to resident memory
};

struct TemplateChoice {
  // Unless empty, replaces the model's template: Jinja, or a .json file with a `chat_template` field.
  std::filesystem::path file;
  std::string model_type;  // picks a built-in template if the model has none
};

// Reads a GGUF file's own keys. Or else reads tokenizer.json or tiktoken.model and, where present,
// tokenizer_config.json, special_tokens_map.json, chat_template.jinja and chat_template.json. Throws an InputError if
// the tokenizer or a chosen file is unusable.
ModelText load_model_text(const ModelFolder& model, const TemplateChoice& choice);

}  // namespace minke
