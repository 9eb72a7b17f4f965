#include "text/detokenizer.h"

#include <utility>

#include "text/unicode.h"

namespace minke {

Detokenizer::Detokenizer(Tokenizer tokenizer, bool skip_special_tokens)
    : tokenizer_(std::move(tokenizer)), skip_special_tokens_(skip_special_tokens) {}

std::string Detokenizer::push(TokenId token) {
  if (skip_special_tokens_ && tokenizer_.is_special(token)) return {};
  unfinished_ += tokenizer_.bytes(token);
  std::string text;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Utf8Char next = first_char(rest);
    if (next.form == Utf8Char::Form::Unfinished) break;
    append_utf8(text, next.code);
    rest.remove_prefix(next.size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

std::string Detokenizer::finish() {
  std::string text;
  if (!unfinished_.empty()) append_utf8(text, kReplacementCharacter);
  unfinished_.clear();
  return text;
}

}  // namespace minke
