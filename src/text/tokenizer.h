#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/marked_text.h"

namespace minke {

struct TokenizerSpec;

inline constexpr size_t kAnyTokenCount = std::numeric_limits<size_t>::max();

struct EncodeOptions {
  bool add_special_tokens = true;  // whatever the tokenizer puts round a text, such as BOS
  // Bounds the work: an InputError is thrown as soon as the text is known to have more tokens than this. A caller that
  // wants to tell by how much a prompt is too long passes a few times its real limit.
  size_t max_tokens = kAnyTokenCount;
};

// Byte-level BPE, with the results of Hugging Face `tokenizers`. Copies share their tables, and any number of threads
// may use one at once.
class Tokenizer {
 public:
  // Merging takes some 40 bytes of memory for each byte of a word.
  static constexpr size_t kMaxWordBytes = 2 << 20;

  explicit Tokenizer(TokenizerSpec spec);

  // Throws an InputError if the text is not UTF-8, or has a word (as the tokenizer splits it) past kMaxWordBytes.
  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options = {}) const;
  // Special tokens and role markers that touch a marked byte are encoded as the characters that spell them.
  std::vector<TokenId> encode(const MarkedText& text, const EncodeOptions& options = {}) const;

  // Valid UTF-8: stray bytes become U+FFFD.
  std::string decode(std::span<const TokenId> tokens, bool skip_special_tokens) const;

  // May be part of a character. Empty for an unused id: a model often has more ids than its tokenizer.
  std::string_view bytes(TokenId token) const;
  bool is_special(TokenId token) const;
  // The one token, added or not, that is exactly this text.
  std::optional<TokenId> find(std::string_view text) const;
  // One more than the highest id.
  int size() const;

 private:
  struct Tables;
  class Encoder;

  std::shared_ptr<const Tables> tables_;
};

}  // namespace minke
