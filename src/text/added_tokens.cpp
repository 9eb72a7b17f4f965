#include "text/added_tokens.h"

#include "text/unicode.h"

namespace minke {
namespace {

uint64_t trie_edge(uint32_t node, char byte) { return uint64_t{node} << 8 | static_cast<uint8_t>(byte); }

size_t white_space_size(std::string_view text, bool at_end) {
  size_t size = 0;
  while (size < text.size()) {
    const Utf8Char next = at_end ? last_char(text.substr(0, text.size() - size)) : first_char(text.substr(size));
    if (!is_white_space(next.code)) break;
    size += next.size;
  }
  return size;
}

}  // namespace

bool is_control_token(const AddedToken& token) {
  // DeepSeek's files do not flag its role and tool markers as special.
  return token.special || (token.text.starts_with("<｜") && token.text.ends_with("｜>"));
}

void AddedTokenFinder::add(const AddedToken& token) {
  if (token.text.empty()) return;
  first_bytes_.set(static_cast<uint8_t>(token.text.front()));
  uint32_t node = 0;
  for (const char byte : token.text) {
    const auto [edge, fresh] = children_.try_emplace(trie_edge(node, byte), endings_.size());
    if (fresh) endings_.emplace_back();
    node = edge->second;
  }
  endings_[node] = {token.id, is_control_token(token), token.lstrip, token.rstrip};
}

std::optional<AddedTokenFinder::Found> AddedTokenFinder::find(const MarkedText& text, size_t from) const {
  const std::string_view bytes = text.bytes();
  for (size_t begin = from; begin < bytes.size(); ++begin) {
    if (!first_bytes_[static_cast<uint8_t>(bytes[begin])]) continue;
    const Ending* longest = nullptr;
    size_t end = begin;
    std::optional<uint32_t> node = 0;
    for (size_t next = begin; next < bytes.size();) {
      node = child(*node, bytes[next++]);
      if (!node) break;
      const std::optional<Ending>& ending = endings_[*node];
      if (!ending || (ending->control && text.any_marked(begin, next))) continue;
      longest = &*ending;
      end = next;
    }
    if (longest == nullptr) continue;
    if (longest->lstrip) begin -= white_space_size(bytes.substr(from, begin - from), true);
    if (longest->rstrip) end += white_space_size(bytes.substr(end), false);
    return Found{longest->token, begin, end};
  }
  return std::nullopt;
}

std::optional<TokenId> AddedTokenFinder::find_exactly(std::string_view text) const {
  std::optional<uint32_t> node = 0;
  for (size_t i = 0; node && i < text.size(); ++i) node = child(*node, text[i]);
  if (!node || !endings_[*node]) return std::nullopt;
  return endings_[*node]->token;
}

std::optional<uint32_t> AddedTokenFinder::child(uint32_t node, char byte) const {
  const auto edge = children_.find(trie_edge(node, byte));
  return edge == children_.end() ? std::nullopt : std::optional(edge->second);
}

}  // namespace minke
