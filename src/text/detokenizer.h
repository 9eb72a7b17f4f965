#pragma once

#include <string>

#include "base/token.h"
#include "text/tokenizer.h"

namespace minke {

// Turns one stream of tokens into text. Every piece is valid UTF-8, and the pieces joined equal Tokenizer::decode.
class Detokenizer {
 public:
  Detokenizer(Tokenizer tokenizer, bool skip_special_tokens);

  // The characters that this token completes.
  std::string push(TokenId token);
  // U+FFFD if the stream ended inside a character.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool skip_special_tokens_;
  std::string unfinished_;
};

}  // namespace minke
