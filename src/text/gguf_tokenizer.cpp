#include "text/gguf_tokenizer.h"

#include <unordered_set>

#include "base/error.h"
#include "base/split.h"
#include "text/pre_tokenizers.h"

namespace minke {
namespace {

constexpr const char* kTokens = "tokenizer.ggml.tokens";
constexpr const char* kTokenTypes = "tokenizer.ggml.token_type";
constexpr std::string_view kEndTokens = "<|im_end|> <|endoftext|> <|eot_id|> <|eom_id|> <|end_of_text|>";

// Of token types.
constexpr int kUnknown = 2;
constexpr int kControl = 3;
constexpr int kUserDefined = 4;
constexpr int kUnused = 5;

class GgufTokenizerReader {
 public:
  explicit GgufTokenizerReader(const gguf::Metadata& keys) : keys_(keys), spec_(result_.spec) {}

  GgufTokenizer read() && {
    read_family();
    read_tokens();
    keys_.for_each_text("tokenizer.ggml.merges", [&](std::string_view merge) { read_merge(merge); });
    const auto bos = read_special_token("bos_token", "bos");
    const auto eos = read_special_token("eos_token", "eos");
    read_special_token("unk_token", "unknown");
    read_special_token("pad_token", "padding");
    // Llama 3 asks for BOS in a place where older converters did not look.
    const bool llama3 = keys_.text("tokenizer.ggml.pre").starts_with("llama");
    if (bos && keys_.flag("tokenizer.ggml.add_bos_token", llama3)) spec_.prefix = {*bos};
    if (eos && keys_.flag("tokenizer.ggml.add_eos_token", false)) spec_.suffix = {*eos};
    return std::move(result_);
  }

 private:
  void read_family() {
    const auto refuse = [&](std::string_view part, std::string_view name, std::string_view known) {
      throw InputError("The {} of {} is '{:.80}', and minke knows {}.", part, keys_.file().name(), name, known)
          .with_fix("name the original model with --tokenizer-path, or serve token ids with --skip-tokenizer-init.");
    };
    const std::string model = keys_.text("tokenizer.ggml.model", "none");
    if (model != "gpt2") refuse("tokenizer", model, "only gpt2, which is byte-level BPE");
    const std::string name = keys_.text("tokenizer.ggml.pre", "default");
    auto family = named_pre_tokenizer(name);
    if (!family) refuse("pre-tokenizer", name, pre_tokenizer_names());
    spec_ = std::move(*family);
  }

  void read_tokens() {
    const uint64_t count = keys_.length(kTokens);
    if (count == 0 || count > Vocabulary::kMaxSize || keys_.length(kTokenTypes) != count) {
      keys_.file().fail(fmt::format("it has {} tokens and {} token types", count, keys_.length(kTokenTypes)));
    }
    const std::vector<double> types = keys_.numbers(kTokenTypes);
    TokenId id = 0;
    keys_.for_each_text(kTokens, [&](std::string_view text) {
      read_token(id, text, types[id]);
      ++id;
    });
  }

  void read_token(TokenId id, std::string_view text, double type) {
    if (type == kUnused) return;
    if (type != kControl && type != kUnknown && type != kUserDefined) {
      const std::optional<std::string> bytes = bytes_from_spelling(text);
      return spec_.vocabulary.add(id, bytes ? *bytes : text, bytes.has_value());
    }
    // Kimi's files flag every added token as a control token, and a reply must keep these two.
    const bool special = type != kUserDefined && text != "<think>" && text != "</think>";
    spec_.added_tokens.push_back({.text = std::string(text), .id = id, .special = special});
    added_texts_.emplace(text);
    if (special && list_contains(kEndTokens, text)) result_.end_tokens.push_back(id);
  }

  void read_merge(std::string_view merge) {
    const size_t space = merge.find(' ');
    const auto left = bytes_from_spelling(merge.substr(0, space));
    const auto right = space == std::string_view::npos ? std::nullopt : bytes_from_spelling(merge.substr(space + 1));
    if (!left || !right) keys_.file().fail(fmt::format("the merge '{:.80}' is not of two byte-level tokens", merge));
    const auto first = id_of(*left);
    const auto second = id_of(*right);
    const auto result = id_of(*left + *right);
    if (first && second && result) spec_.merges.push_back({*first, *second, *result});
  }

  // Nothing for an added token, which is cut out before merging.
  std::optional<TokenId> id_of(const std::string& bytes) const {
    const std::optional<TokenId> id = spec_.vocabulary.find(bytes);
    if (id || added_texts_.contains(bytes)) return id;
    keys_.file().fail(fmt::format("a merge uses {:.80?}, which is not in the vocabulary", bytes));
  }

  std::optional<TokenId> read_special_token(const char* variable, const char* name) {
    const std::string key = fmt::format("tokenizer.ggml.{}_token_id", name);
    if (!keys_.has(key)) return std::nullopt;
    const TokenId id = keys_.count(key);
    std::string_view text = spec_.vocabulary.bytes(id);
    for (const AddedToken& token : spec_.added_tokens) {
      if (token.id == id) text = token.text;
    }
    if (text.empty()) return std::nullopt;
    result_.special_tokens.emplace_back(variable, text);
    return id;
  }

  const gguf::Metadata& keys_;
  GgufTokenizer result_;
  TokenizerSpec& spec_;
  std::unordered_set<std::string> added_texts_;
};

}  // namespace

GgufTokenizer read_gguf_tokenizer(const gguf::Metadata& keys) { return GgufTokenizerReader(keys).read(); }

}  // namespace minke
