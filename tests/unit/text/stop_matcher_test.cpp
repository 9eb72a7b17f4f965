#include "text/stop_matcher.h"

#include <algorithm>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "text/support.h"

namespace minke {
namespace {

std::string cut_slowly(const std::string& text, const std::vector<std::string>& stops, bool keep_stop) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return text.substr(0, keep_stop ? end : end - longest);
  }
  return text;
}

RC_GTEST_PROP(StopMatcher, DoesNotDependOnHowTheTextArrives, (bool keep_stop)) {
  const auto word = rc::gen::resize(6, rc::gen::container<std::string>(rc::gen::element('a', 'b', 'c')));
  const auto stops = *rc::gen::container<std::vector<std::string>>(2, word);
  StopMatcher matcher(stops, {}, keep_stop);
  std::string text;
  std::string sent;
  for (const std::string& piece : *rc::gen::container<std::vector<std::string>>(word)) {
    text += piece;
    sent += matcher.push(piece);
  }
  RC_ASSERT(sent + matcher.finish() == cut_slowly(text, stops, keep_stop));
}

TEST(StopMatcher, HoldsBackOnlyWhatMayBeginAStop) {
  StopMatcher matcher({"éé!"}, {}, false);
  EXPECT_EQ(matcher.push("aé"), "a");
  EXPECT_EQ(matcher.push("éé"), "é");
  EXPECT_EQ(matcher.push("?é"), "éé?");
  StopMatcher other_choice = matcher;
  EXPECT_EQ(matcher.finish(), "é");
  EXPECT_EQ(matcher.matched(), std::nullopt);
  EXPECT_EQ(other_choice.push("é!more"), "");
  EXPECT_EQ(other_choice.matched(), "éé!");
}

TEST(StopMatcher, FindsARegexAcrossPieces) {
  StopMatcher matcher({"never"}, {R"((?<=x )\d+\.)", "y*"}, false);
  EXPECT_EQ(matcher.push("1. x "), "1. x ");
  EXPECT_EQ(matcher.push("12"), "");
  EXPECT_EQ(matcher.push(", x 3"), "12, x ");
  EXPECT_EQ(matcher.push("4. more"), "");
  EXPECT_EQ(matcher.matched(), R"((?<=x )\d+\.)");
  EXPECT_EQ(matcher.finish(), "");
}

TEST(StopMatcher, FindsALongRegexMatch) {
  for (const char* pattern : {R"(<[\s\S]*>)", "(?s).*>"}) {
    StopMatcher matcher({}, {pattern}, true);
    EXPECT_EQ(matcher.push("<"), "<");
    for (int i = 0; i < 20; ++i) matcher.push(std::string(500, 'x'));
    EXPECT_EQ(matcher.push("> more"), ">");
  }
}

TEST(StopMatcher, BoundsTheCostOfARegex) {
  StopMatcher matcher({}, {R"((\w+)+\d)"}, false);
  EXPECT_THAT([&] { matcher.push(std::string(100, 'a')); }, refuses_with("stop_regex backtracks too much"));
}

TEST(StopMatcher, RefusesBadPatterns) {
  const std::vector<std::string> many(StopMatcher::kMaxStrings + 1, "a");
  const std::string huge(StopMatcher::kMaxPatternBytes + 1, 'a');
  EXPECT_THAT([&] { StopMatcher(many, {}, false); }, refuses_with("stop has 257 entries"));
  EXPECT_THAT([&] { StopMatcher({}, {huge}, false); }, refuses_with("stop_regex has 4097 bytes"));
  EXPECT_THAT([] { StopMatcher({}, {"("}, false); }, refuses_with("stop_regex is not a valid regex"));
}

}  // namespace
}  // namespace minke
