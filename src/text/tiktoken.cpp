#include "text/tiktoken.h"

#include <algorithm>
#include <string>
#include <utility>

#include <openssl/evp.h>

#include "base/error.h"
#include "base/file.h"
#include "base/split.h"
#include "text/pre_tokenizers.h"

namespace minke {
namespace {

constexpr int kReservedTokens = 256;
constexpr size_t kMaxSpelling = 2048;  // a token is cut at every byte to find its merges

// Empty unless the text is base64.
std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<uint8_t*>(bytes.data()),
                                   reinterpret_cast<const uint8_t*>(text.data()), static_cast<int>(text.size()));
  bytes.resize(std::max(size - text.ends_with('=') - text.ends_with("=="), 0));
  return bytes;
}

void read_ranks(const std::filesystem::path& path, Vocabulary& vocabulary) {
  const std::string text = read_text_file(path);
  for (const std::string_view line : split_any(text, "\r\n")) {
    const TokenId rank = vocabulary.size();
    const std::vector<std::string_view> words = split_any(line, " \t");
    const std::string bytes = words.size() == 2 && words[0].size() <= kMaxSpelling ? from_base64(words[0]) : "";
    if (bytes.empty() || words[1] != std::to_string(rank) || rank >= Vocabulary::kMaxSize / 2) {
      throw InputError("Line {} of {} is not a token in base64 and the rank {}.", rank + 1, path.string(), rank)
          .with_fix("download that file again, or run git lfs pull in its folder.");
    }
    vocabulary.add(rank, bytes, true);
  }
  if (vocabulary.size() == 0) throw InputError("{} has no vocabulary.", path.string());
}

// tiktoken joins the neighbours that make the lowest rank. A token's bytes can only ever have become one of these
// pairs, so their order among themselves does not matter.
std::vector<Merge> merges_by_rank(const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  for (TokenId token = 0; token < vocabulary.size(); ++token) {
    const std::string_view bytes = vocabulary.bytes(token);
    for (size_t cut = 1; cut < bytes.size(); ++cut) {
      const auto left = vocabulary.find(bytes.substr(0, cut));
      const auto right = left ? vocabulary.find(bytes.substr(cut)) : std::nullopt;
      if (right) merges.push_back({*left, *right, token});
    }
  }
  return merges;
}

}  // namespace

TokenizerSpec read_tiktoken(const std::filesystem::path& path, std::vector<AddedToken> named) {
  TokenizerSpec spec = *named_pre_tokenizer("kimi-k2");
  read_ranks(path, spec.vocabulary);
  spec.merges = merges_by_rank(spec.vocabulary);

  const TokenId first = spec.vocabulary.size();
  for (TokenId id = first; id < first + kReservedTokens; ++id) {
    spec.added_tokens.push_back({.text = fmt::format("<|reserved_token_{}|>", id), .id = id, .special = true});
  }
  for (AddedToken& token : named) {
    if (token.id < first || token.id >= first + kReservedTokens) {
      throw InputError("{} has {} tokens, so the added token '{:.80}' cannot have the id {}.", path.string(), first,
                       token.text, token.id)
          .with_fix("check that the file is whole, and of the same model as tokenizer_config.json.");
    }
    spec.added_tokens[token.id - first] = {.text = std::move(token.text), .id = token.id, .special = token.special};
  }
  return spec;
}

}  // namespace minke
