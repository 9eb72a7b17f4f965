#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer_spec.h"

namespace minke {

// Byte-pair encoding of one word at a time, in O(n log n).
class Bpe {
 public:
  // Working memory, kept by the caller so that words do not allocate.
  struct Scratch {
    struct Symbol {
      TokenId token;
      int32_t previous;
      int32_t next;
      uint32_t rank;  // of the merge with the next symbol
      TokenId merged;
    };

    std::vector<Symbol> symbols;
    std::vector<uint64_t> heap;  // rank, then position
  };

  explicit Bpe(const TokenizerSpec& spec);

  void encode(std::string_view word, Scratch& scratch, std::vector<TokenId>& tokens) const;

  // A lower bound on the word's tokens, at a small part of the cost of encoding it.
  size_t fewest_tokens(std::string_view word) const;

 private:
  static constexpr uint32_t kNoMerge = UINT32_MAX;

  struct Slot {
    uint64_t pair = 0;
    uint32_t rank = kNoMerge;
    TokenId result = 0;
  };

  size_t slot_of(uint64_t pair) const;
  void queue_merge(Scratch& scratch, int32_t position) const;

  std::vector<Slot> merges_;  // open addressing, at most half full
  std::array<std::optional<TokenId>, 256> byte_tokens_;
  std::array<double, 256> least_shares_{};  // of a token: one over the length of the longest that holds this byte
};

}  // namespace minke
