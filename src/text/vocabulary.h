#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace minke {

// Tokens' bytes by id, and ids by bytes, in three flat arrays.
class Vocabulary {
 public:
  // Far above any model's, and low enough that a damaged file cannot ask for much memory.
  static constexpr int64_t kMaxSize = 1 << 22;

  // `id` is below kMaxSize. Only `mergeable` tokens can be found by their bytes; the others are just for decoding.
  void add(TokenId id, std::string_view bytes, bool mergeable);

  // Empty for an unused id.
  std::string_view bytes(TokenId id) const;
  std::optional<TokenId> find(std::string_view bytes) const;
  int size() const { return static_cast<int>(extents_.size()); }

 private:
  struct Extent {
    uint32_t begin = 0;
    uint32_t size = 0;
  };

  static constexpr TokenId kFree = -1;

  size_t slot_of(std::string_view bytes) const;
  void grow();

  std::string bytes_;
  std::vector<Extent> extents_;
  std::vector<TokenId> slots_ = std::vector<TokenId>(512, kFree);  // open addressing, at most half full
  size_t filled_ = 0;
};

// Byte-level vocabularies are written with one printable character for each byte, as GPT-2's was. Gives the bytes, or
// nothing if `spelling` has another character in it.
std::optional<std::string> bytes_from_spelling(std::string_view spelling);

}  // namespace minke
