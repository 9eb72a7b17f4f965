#include "text/bpe.h"

#include <algorithm>
#include <functional>

namespace minke {
namespace {

uint64_t join_halves(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

}  // namespace

Bpe::Bpe(const TokenizerSpec& spec) : merges_(spec.merges.size() * 2 + 1) {
  uint32_t rank = 0;
  for (const Merge& merge : spec.merges) {
    const uint64_t pair = join_halves(merge.left, merge.right);
    merges_[slot_of(pair)] = {pair, rank++, merge.result};
  }

  std::array<size_t, 256> longest{};
  for (TokenId id = 0; id < spec.vocabulary.size(); ++id) {
    const std::string_view bytes = spec.vocabulary.bytes(id);
    for (const uint8_t byte : bytes) longest[byte] = std::max(longest[byte], bytes.size());
  }
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    const std::optional<TokenId> token = spec.vocabulary.find(std::string(1, static_cast<char>(byte)));
    byte_tokens_[byte] = token ? token : spec.unknown;
    if (token) least_shares_[byte] = 1.0 / static_cast<double>(longest[byte]);
  }
}

void Bpe::encode(std::string_view word, Scratch& scratch, std::vector<TokenId>& tokens) const {
  auto& [symbols, heap] = scratch;
  symbols.clear();
  for (const uint8_t byte : word) {
    const auto position = static_cast<int32_t>(symbols.size());
    if (byte_tokens_[byte]) symbols.push_back({*byte_tokens_[byte], position - 1, position + 1, kNoMerge, 0});
  }
  const auto end = static_cast<int32_t>(symbols.size());
  for (int32_t position = 0; position < end; ++position) queue_merge(scratch, position);

  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::greater());
    const uint64_t best = heap.back();
    heap.pop_back();
    const auto position = static_cast<int32_t>(best);
    Scratch::Symbol& left = symbols[position];
    if (left.rank != best >> 32) continue;  // one of the two has merged with something else since

    Scratch::Symbol& right = symbols[left.next];
    right.rank = kNoMerge;
    left.token = left.merged;
    left.next = right.next;
    if (left.next != end) symbols[left.next].previous = position;
    queue_merge(scratch, position);
    if (left.previous >= 0) queue_merge(scratch, left.previous);
  }
  for (int32_t position = 0; position != end; position = symbols[position].next) {
    tokens.push_back(symbols[position].token);
  }
}

size_t Bpe::fewest_tokens(std::string_view word) const {
  double tokens = 0;
  for (const uint8_t byte : word) tokens += least_shares_[byte];
  return static_cast<size_t>(tokens);
}

size_t Bpe::slot_of(uint64_t pair) const {
  // Fibonacci hashing, scaled to the table by a multiplication so that its size need not be a power of two.
  size_t slot = ((pair * 0x9E3779B97F4A7C15U) >> 32) * merges_.size() >> 32;
  while (merges_[slot].rank != kNoMerge && merges_[slot].pair != pair) slot = slot + 1 == merges_.size() ? 0 : slot + 1;
  return slot;
}

void Bpe::queue_merge(Scratch& scratch, int32_t position) const {
  Scratch::Symbol& left = scratch.symbols[position];
  left.rank = kNoMerge;
  if (left.next == std::ssize(scratch.symbols)) return;
  const Slot& merge = merges_[slot_of(join_halves(left.token, scratch.symbols[left.next].token))];
  if (merge.rank == kNoMerge) return;
  left.rank = merge.rank;
  left.merged = merge.result;
  scratch.heap.push_back(join_halves(merge.rank, position));
  std::ranges::push_heap(scratch.heap, std::greater());
}

}  // namespace minke
