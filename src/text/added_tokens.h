#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer_spec.h"

namespace minke {

// Whether the token gives a conversation its structure, so that untrusted text must not be able to spell it.
bool is_control_token(const AddedToken& token);

// Finds added tokens in text: the leftmost, and there the longest.
class AddedTokenFinder {
 public:
  struct Found {
    TokenId token;
    size_t begin;  // these two take in the white space that the token swallows
    size_t end;
  };

  void add(const AddedToken& token);

  // Passes over a control token that touches a marked byte.
  std::optional<Found> find(const MarkedText& text, size_t from) const;
  std::optional<TokenId> find_exactly(std::string_view text) const;

 private:
  struct Ending {
    TokenId token;
    bool control;
    bool lstrip;
    bool rstrip;
  };

  std::optional<uint32_t> child(uint32_t node, char byte) const;

  // A trie, whose root is node 0.
  std::unordered_map<uint64_t, uint32_t> children_;
  std::vector<std::optional<Ending>> endings_{1};
  std::bitset<256> first_bytes_;
};

}  // namespace minke
