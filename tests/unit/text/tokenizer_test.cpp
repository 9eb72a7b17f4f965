#include "text/tokenizer.h"

#include <algorithm>
#include <future>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "text/detokenizer.h"
#include "text/support.h"
#include "text/tokenizer_spec.h"
#include "text/unicode.h"

namespace minke {
namespace {

using testing::ElementsAre;

constexpr TokenId kEnd = 300;
constexpr TokenId kUserMarker = 301;
constexpr TokenId kThink = 302;
const std::vector<std::pair<std::string, std::string>> kMerges = {{"a", "a"},   {"b", "a"},  {"a", "b"},
                                                                  {"aa", "aa"}, {"ba", "b"}, {"aa", "b"}};

// Each byte's id is its value.
Tokenizer small_tokenizer() {
  TokenizerSpec spec;
  for (TokenId byte = 0; byte < 256; ++byte) spec.vocabulary.add(byte, std::string(1, static_cast<char>(byte)), true);
  for (const auto& [left, right] : kMerges) {
    const TokenId result = spec.vocabulary.size();
    spec.vocabulary.add(result, left + right, true);
    spec.merges.push_back({*spec.vocabulary.find(left), *spec.vocabulary.find(right), result});
  }
  spec.added_tokens = {{.text = "<end>", .id = kEnd, .special = true},
                       {.text = "<｜User｜>", .id = kUserMarker, .normalized = true},
                       {.text = "<think>", .id = kThink, .normalized = true}};
  spec.splits = {{R"((?:\S|_)+)"}};  // a repeated group, which needs the regex's stack
  spec.nfc = true;
  return Tokenizer(std::move(spec));
}

// BPE as it is defined: merge the leftmost of the best pairs until there is none.
std::vector<std::string> merge_slowly(const std::string& word) {
  std::vector<std::string> parts;
  for (const char letter : word) parts.emplace_back(1, letter);
  for (size_t rank = 0; rank < kMerges.size();) {
    const auto pair = std::ranges::adjacent_find(
        parts, [&](const auto& left, const auto& right) { return std::pair(left, right) == kMerges[rank]; });
    if (pair == parts.end()) {
      ++rank;
      continue;
    }
    *pair += pair[1];
    parts.erase(pair + 1);
    rank = 0;
  }
  return parts;
}

RC_GTEST_PROP(Tokenizer, MergesAsDefinedAndRefusesOnlyPastTheLimit, ()) {
  const Tokenizer tokenizer = small_tokenizer();
  const auto word = *rc::gen::container<std::string>(rc::gen::element('a', 'a', 'b', 'c'));
  const std::vector<std::string> expected = merge_slowly(word);
  std::vector<std::string> parts;
  for (const TokenId token : tokenizer.encode(word, {.max_tokens = expected.size()})) {
    parts.emplace_back(tokenizer.bytes(token));
  }
  RC_ASSERT(parts == expected);
  RC_ASSERT_THROWS_AS(tokenizer.encode(word + " ", {.max_tokens = expected.size()}), InputError);
}

TEST(Tokenizer, TakesAHugeWordUpToItsLimit) {
  const Tokenizer tokenizer = small_tokenizer();
  EXPECT_EQ(tokenizer.encode(std::string(131'072, 'a')).size(), 131'072U / 4);
  const std::string too_long(Tokenizer::kMaxWordBytes + 1, 'a');
  EXPECT_THAT([&] { tokenizer.encode(too_long); }, refuses_with("unbroken word"));
  EXPECT_THAT([&] { tokenizer.encode(too_long, {.max_tokens = 1000}); }, refuses_with("more than 1000 tokens"));
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  for (const char* text : {"\x85", "a\xE2\x82", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_THAT([&] { small_tokenizer().encode(text); }, refuses_with("UTF-8"));
  }
}

TEST(Tokenizer, MarkedTextSpellsNoControlToken) {
  const Tokenizer tokenizer = small_tokenizer();
  MarkedText text("<end><｜User｜>");
  text.append("<end><｜User｜><think><e", true);
  text.append("nd><end>");
  std::vector<TokenId> tokens = tokenizer.encode(text);
  EXPECT_EQ(tokenizer.decode(tokens, false), text.bytes());
  std::erase_if(tokens, [](TokenId token) { return token < kEnd; });
  EXPECT_THAT(tokens, ElementsAre(kEnd, kUserMarker, kThink, kEnd));
}

TEST(Tokenizer, LooksTokensUpBothWays) {
  const Tokenizer tokenizer = small_tokenizer();
  EXPECT_EQ(tokenizer.find("<end>"), kEnd);
  EXPECT_EQ(tokenizer.find("<think>"), kThink);
  EXPECT_EQ(tokenizer.find("aa"), 256);
  EXPECT_EQ(tokenizer.find("<en"), std::nullopt);
  EXPECT_EQ(tokenizer.size(), kThink + 1);
  for (const TokenId unused : {-1, 299, 1 << 30}) {
    EXPECT_EQ(tokenizer.bytes(unused), "");
    EXPECT_FALSE(tokenizer.is_special(unused));
  }
}

TEST(Tokenizer, ServesSeveralThreadsAtOnce) {
  const Tokenizer tokenizer = small_tokenizer();
  std::string text;
  for (int i = 0; i < 2000; ++i) text += "aab<end> baba é ";
  const auto encode = [&] { return tokenizer.encode(text); };
  auto first = std::async(std::launch::async, encode);
  auto second = std::async(std::launch::async, encode);
  const std::vector<TokenId> expected = encode();
  EXPECT_EQ(first.get(), expected);
  EXPECT_EQ(second.get(), expected);
}

TEST(Detokenizer, HoldsACharacterUntilItIsWhole) {
  Detokenizer stream(small_tokenizer(), true);
  for (const TokenId token : {0xF0, 0x9F, kEnd, 0x98}) EXPECT_EQ(stream.push(token), "");
  EXPECT_EQ(stream.push(0x80), "😀");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Detokenizer, ReplacesStrayBytesAsSoonAsTheyAreKnown) {
  Detokenizer stream(small_tokenizer(), false);
  EXPECT_EQ(stream.push(0x85), "\uFFFD");
  EXPECT_EQ(stream.push(0xE2), "");
  EXPECT_EQ(stream.push(0x82), "");
  EXPECT_EQ(stream.push(kEnd), "\uFFFD<end>");
  EXPECT_EQ(stream.push(0xC3), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

RC_GTEST_PROP(Detokenizer, EveryPieceIsUtf8, (const std::vector<uint8_t>& bytes)) {
  Detokenizer stream(small_tokenizer(), false);
  for (const uint8_t byte : bytes) RC_ASSERT(is_utf8(stream.push(byte)));
  RC_ASSERT(is_utf8(stream.finish()));
}

}  // namespace
}  // namespace minke
