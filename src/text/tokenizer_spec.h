#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/vocabulary.h"

namespace minke {

struct Merge {
  TokenId left;
  TokenId right;
  TokenId result;
};

// Cut out of the text whole, before it is split.
struct AddedToken {
  std::string text;
  TokenId id = 0;
  bool special = false;
  bool normalized = false;  // is looked for in the normalised text
  bool lstrip = false;      // swallows the white space before it
  bool rstrip = false;
};

// Cuts text into the matches of a pattern and the gaps between them.
struct Split {
  std::string pattern;
  bool keep_gaps = true;
};

// A byte-level BPE tokenizer, whichever kind of file it came from.
struct TokenizerSpec {
  Vocabulary vocabulary;
  std::vector<Merge> merges;       // best first
  bool ignore_merges = false;      // a word that is in the vocabulary is one token, whatever the merges make of it
  std::optional<TokenId> unknown;  // stands for a byte that has no token; without it, such bytes are dropped
  std::vector<AddedToken> added_tokens;
  bool nfc = false;
  std::vector<Split> splits;    // each is applied to the pieces of the one before
  std::vector<TokenId> prefix;  // these two go round a text when special tokens are added
  std::vector<TokenId> suffix;
};

}  // namespace minke
