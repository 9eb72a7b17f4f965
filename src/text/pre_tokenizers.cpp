#include "text/pre_tokenizers.h"

#include <vector>

#include "base/split.h"

namespace minke {
namespace {

constexpr const char* kDigit = R"(\p{N})";
constexpr const char* kThreeDigits = R"(\p{N}{1,3})";
constexpr const char* kContraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr const char* kLead = R"([^\r\n\p{L}\p{N}]?)";
constexpr const char* kSymbols = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr const char* kSpaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

// Most of the letters that have a case.
constexpr const char* kDeepseekV2Words =
    R"(\s?[A-Za-z\x{B5}\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{1BA}\x{1BC}-\x{1BF}\x{1C4}-\x{293}\x{295}-\x{2AF})"
    R"(\x{370}-\x{373}\x{376}\x{377}\x{37B}-\x{37D}\x{37F}\x{386}\x{388}-\x{38A}\x{38C}\x{38E}-\x{3A1})"
    R"(\x{3A3}-\x{3F5}\x{3F7}-\x{481}\x{48A}-\x{52F}\x{531}-\x{556}\x{10A0}-\x{10C5}\x{13A0}-\x{13F5})"
    R"(\x{13F8}-\x{13FD}\x{1C90}-\x{1CBA}\x{1CBD}-\x{1CBF}\x{1D00}-\x{1D2B}\x{1D6B}-\x{1D77}\x{1D79}-\x{1D9A})"
    R"(\x{1E00}-\x{1F15}\x{1F18}-\x{1F1D}\x{1F20}-\x{1F45}\x{1F48}-\x{1F4D}\x{1F50}-\x{1F57}\x{1F59}\x{1F5B})"
    R"(\x{1F5D}\x{1F5F}-\x{1F7D}\x{1F80}-\x{1FB4}\x{1FB6}-\x{1FBC}\x{1FBE}\x{1FC2}-\x{1FC4}\x{1FC6}-\x{1FCC})"
    R"(\x{1FD0}-\x{1FD3}\x{1FD6}-\x{1FDB}\x{1FE0}-\x{1FEC}\x{1FF2}-\x{1FF4}\x{1FF6}-\x{1FFC}\x{2102}\x{2107})"
    R"(\x{210A}-\x{2113}\x{2115}\x{2119}-\x{211D}\x{2124}\x{2126}\x{2128}\x{212A}-\x{212D}\x{212F}-\x{2134}\x{2139})"
    R"(\x{213C}-\x{213F}\x{2145}-\x{2149}\x{214E}\x{2183}\x{2184}\x{2C00}-\x{2C7B}\x{2C7E}-\x{2CE4})"
    R"(\x{2CEB}-\x{2CEE}\x{2CF2}\x{2CF3}\x{A640}-\x{A66D}\x{A680}-\x{A69B}\x{A722}-\x{A76F}\x{A771}-\x{A787})"
    R"(\x{A78B}-\x{A78E}\x{AB70}-\x{ABBF}\x{FB00}-\x{FB06}\x{FB13}-\x{FB17}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A})"
    R"(\x{10400}-\x{1044F}\x{104B0}-\x{104D3}\x{104D8}-\x{104FB}\x{10C80}-\x{10CB2}\x{10CC0}-\x{10CF2})"
    R"(\x{118A0}-\x{118DF}\x{1E900}-\x{1E943}]+)";

Split any_of(std::initializer_list<std::string> patterns) {
  Split split;
  for (const std::string& pattern : patterns) split.pattern += (split.pattern.empty() ? "" : "|") + pattern;
  return split;
}

std::vector<Split> gpt4_splits(const char* digits) {
  return {any_of({kContraction, std::string(kLead) + R"(\p{L}+)", digits, kSymbols, kSpaces})};
}

std::vector<Split> deepseek_v2_splits() {
  return {{R"([\r\n])"},
          {kDeepseekV2Words},
          {R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3000}-\x{3002}]+)"},
          {R"(\s+$)"},
          {R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)"},
          {kDigit}};
}

std::vector<Split> deepseek_v3_splits() {
  return {{kThreeDigits},
          {R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)"},
          any_of({R"([!-/:-@\[-`{-~][A-Za-z]+)", R"([^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)", R"( ?[\p{P}\p{S}]+[\r\n]*)",
                  kSpaces})};
}

std::vector<Split> kimi_splits() {
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]])";
  return {any_of({R"(\p{Han}+)", kLead + upper + "*" + lower + "+" + kContraction + "?",
                  kLead + upper + "+" + lower + "*" + kContraction + "?", kThreeDigits, kSymbols, kSpaces})};
}

struct Family {
  std::string_view names;
  TokenizerSpec spec;
};

std::vector<Family> families() {
  return {{"gpt-2", {.splits = {{kGpt2Split}}}},
          {"smollm", {.splits = {{kDigit}, {kGpt2Split}}}},
          {"llama-bpe, llama3, llama-v3, glm4", {.ignore_merges = true, .splits = gpt4_splits(kThreeDigits)}},
          {"qwen2, deepseek-r1-qwen", {.nfc = true, .splits = gpt4_splits(kDigit)}},
          {"deepseek-llm", {.splits = deepseek_v2_splits()}},
          {"deepseek-v3", {.splits = deepseek_v3_splits()}},
          {"kimi-k2", {.ignore_merges = true, .splits = kimi_splits()}}};
}

}  // namespace

std::optional<TokenizerSpec> named_pre_tokenizer(std::string_view name) {
  for (Family& family : families()) {
    if (list_contains(family.names, name, ", ")) return std::move(family.spec);
  }
  return std::nullopt;
}

std::string pre_tokenizer_names() {
  std::string names;
  for (const Family& family : families()) names.append(names.empty() ? "" : ", ").append(family.names);
  return names;
}

}  // namespace minke
