#include "text/tokenizer.h"

#include <utility>

#include "base/error.h"
#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/detokenizer.h"
#include "text/regex.h"
#include "text/tokenizer_spec.h"
#include "text/unicode.h"

namespace minke {

struct Tokenizer::Tables {
  struct Splitter {
    SplitRegex regex;
    bool keep_gaps;
  };

  explicit Tables(TokenizerSpec spec)
      : bpe(spec),
        vocabulary(std::move(spec.vocabulary)),
        ignore_merges(spec.ignore_merges),
        nfc(spec.nfc),
        prefix(std::move(spec.prefix)),
        suffix(std::move(spec.suffix)) {
    for (const Split& split : spec.splits) splitters.push_back({SplitRegex(split.pattern), split.keep_gaps});
    for (AddedToken& token : spec.added_tokens) {
      vocabulary.add(token.id, bytes_from_spelling(token.text).value_or(token.text), false);
      special.resize(vocabulary.size());
      special[token.id] = token.special;
      // Control tokens are always cut from the raw text: that is where the marks are, and so normalising makes none.
      const bool normalized = token.normalized && !is_control_token(token);
      if (normalized && nfc) token.text = to_nfc(token.text);
      (normalized ? normalized_tokens : raw_tokens).add(token);
    }
  }

  Bpe bpe;
  Vocabulary vocabulary;
  bool ignore_merges;
  bool nfc;
  std::vector<TokenId> prefix;
  std::vector<TokenId> suffix;
  std::vector<Splitter> splitters;
  AddedTokenFinder raw_tokens;
  AddedTokenFinder normalized_tokens;
  std::vector<bool> special;
};

// One call of encode. Each stage hands its pieces straight to the next, so a text that is too long is left unread.
class Tokenizer::Encoder {
 public:
  Encoder(const Tables& tables, const EncodeOptions& options) : tables_(tables), options_(options) {}

  std::vector<TokenId> encode(const MarkedText& text) && {
    if (!is_utf8(text.bytes())) throw InputError("The text to tokenize is not valid UTF-8.");
    if (options_.add_special_tokens) tokens_ = tables_.prefix;
    cut_added_tokens(tables_.raw_tokens, text, [&](std::string_view raw) {
      const MarkedText normalized(tables_.nfc ? to_nfc(raw) : std::string(raw));
      cut_added_tokens(tables_.normalized_tokens, normalized, [&](std::string_view plain) { split(plain, 0); });
    });
    if (options_.add_special_tokens) tokens_.insert(tokens_.end(), tables_.suffix.begin(), tables_.suffix.end());
    check_room_for(0);
    return std::move(tokens_);
  }

 private:
  template <class EncodeGap>
  void cut_added_tokens(const AddedTokenFinder& finder, const MarkedText& text, EncodeGap encode_gap) {
    const std::string_view bytes = text.bytes();
    size_t done = 0;
    while (const auto found = finder.find(text, done)) {
      encode_gap(bytes.substr(done, found->begin - done));
      check_room_for(1);
      tokens_.push_back(found->token);
      done = found->end;
    }
    encode_gap(bytes.substr(done));
  }

  void split(std::string_view text, size_t level) {
    if (text.empty()) return;
    if (level == tables_.splitters.size()) return encode_word(text);
    const auto& [regex, keep_gaps] = tables_.splitters[level];
    size_t done = 0;
    for (size_t from = 0; from < text.size();) {
      const std::optional<RegexMatch> match = regex.find(text, from);
      if (!match || match->begin == text.size()) break;
      if (keep_gaps) split(text.substr(done, match->begin - done), level + 1);
      split(text.substr(match->begin, match->end - match->begin), level + 1);
      from = done = match->end;
      if (match->begin == match->end) from += first_char(text.substr(from)).size;
    }
    if (keep_gaps) split(text.substr(done), level + 1);
  }

  void encode_word(std::string_view word) {
    check_room_for(tables_.bpe.fewest_tokens(word));
    if (word.size() > kMaxWordBytes) {
      throw InputError("The text has an unbroken word of {} bytes, and the limit is {}.", word.size(), kMaxWordBytes);
    }
    if (const auto whole = tables_.ignore_merges ? tables_.vocabulary.find(word) : std::nullopt) {
      tokens_.push_back(*whole);
    } else {
      tables_.bpe.encode(word, scratch_, tokens_);
    }
  }

  void check_room_for(size_t more) const {
    if (tokens_.size() + more > options_.max_tokens) {
      throw InputError("The prompt is too long: it has more than {} tokens.", options_.max_tokens);
    }
  }

  const Tables& tables_;
  EncodeOptions options_;
  Bpe::Scratch scratch_;
  std::vector<TokenId> tokens_;
};

Tokenizer::Tokenizer(TokenizerSpec spec) : tables_(std::make_shared<Tables>(std::move(spec))) {}

std::vector<TokenId> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return encode(MarkedText(std::string(text)), options);
}

std::vector<TokenId> Tokenizer::encode(const MarkedText& text, const EncodeOptions& options) const {
  return Encoder(*tables_, options).encode(text);
}

std::string Tokenizer::decode(std::span<const TokenId> tokens, bool skip_special_tokens) const {
  Detokenizer stream(*this, skip_special_tokens);
  std::string text;
  for (const TokenId token : tokens) text += stream.push(token);
  return text += stream.finish();
}

std::string_view Tokenizer::bytes(TokenId token) const { return tables_->vocabulary.bytes(token); }

bool Tokenizer::is_special(TokenId token) const {
  return token >= 0 && token < std::ssize(tables_->special) && tables_->special[token];
}

std::optional<TokenId> Tokenizer::find(std::string_view text) const {
  if (const auto token = tables_->raw_tokens.find_exactly(text)) return token;
  if (const auto token = tables_->normalized_tokens.find_exactly(text)) return token;
  return tables_->vocabulary.find(text);
}

int Tokenizer::size() const { return tables_->vocabulary.size(); }

}  // namespace minke
