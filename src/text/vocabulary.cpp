#include "text/vocabulary.h"

#include <array>
#include <utility>

#include "text/unicode.h"

namespace minke {
namespace {

// By character, or -1. A printable Latin-1 character stands for itself, and the other 68 bytes follow U+00FF in order.
constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, 256 + 68> table{};
  table.fill(-1);
  size_t next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
    table[printable ? byte : next++] = byte;
  }
  return table;
}();

}  // namespace

void Vocabulary::add(TokenId id, std::string_view bytes, bool mergeable) {
  if (id >= size()) extents_.resize(id + 1);
  extents_[id] = {static_cast<uint32_t>(bytes_.size()), static_cast<uint32_t>(bytes.size())};
  bytes_ += bytes;
  if (!mergeable) return;
  if (++filled_ * 2 > slots_.size()) grow();
  slots_[slot_of(bytes)] = id;
}

std::string_view Vocabulary::bytes(TokenId id) const {
  if (id < 0 || id >= size()) return {};
  return {bytes_.data() + extents_[id].begin, extents_[id].size};
}

std::optional<TokenId> Vocabulary::find(std::string_view bytes) const {
  const TokenId id = slots_[slot_of(bytes)];
  return id == kFree ? std::nullopt : std::optional(id);
}

size_t Vocabulary::slot_of(std::string_view bytes) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(bytes) & mask;
  while (slots_[slot] != kFree && this->bytes(slots_[slot]) != bytes) slot = (slot + 1) & mask;
  return slot;
}

void Vocabulary::grow() {
  for (const TokenId id : std::exchange(slots_, std::vector<TokenId>(slots_.size() * 2, kFree))) {
    if (id != kFree) slots_[slot_of(bytes(id))] = id;
  }
}

std::optional<std::string> bytes_from_spelling(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Char next = first_char(spelling);
    if (next.code >= kByteOfCharacter.size() || kByteOfCharacter[next.code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[next.code]);
    spelling.remove_prefix(next.size);
  }
  return bytes;
}

}  // namespace minke
