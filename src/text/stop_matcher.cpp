#include "text/stop_matcher.h"

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "text/regex.h"

namespace minke {
namespace {

// For all of a request's regexes together, each time text is pushed.
constexpr ptrdiff_t kRegexSteps = 1'000'000;
constexpr ptrdiff_t kRegexStepsPerByte = 1'000;

void check_patterns(const std::vector<std::string>& patterns, size_t most, std::string_view field) {
  if (patterns.size() > most) throw InputError("{} has {} entries, and the limit is {}.", field, patterns.size(), most);
  for (const std::string& pattern : patterns) {
    if (pattern.size() > StopMatcher::kMaxPatternBytes) {
      throw InputError("An entry of {} has {} bytes, and the limit is {}.", field, pattern.size(),
                       StopMatcher::kMaxPatternBytes);
    }
  }
}

}  // namespace

// Knuth, Morris and Pratt's automaton.
class StopString {
 public:
  explicit StopString(std::string text) : text_(std::move(text)), borders_(text_.size()) {
    for (size_t i = 1; i < text_.size(); ++i) borders_[i] = advance(borders_[i - 1], text_[i]);
  }

  const std::string& text() const { return text_; }

  size_t advance(size_t progress, char byte) const {
    while (progress > 0 && text_[progress] != byte) progress = borders_[progress - 1];
    return text_[progress] == byte ? progress + 1 : 0;
  }

 private:
  std::string text_;
  std::vector<uint16_t> borders_;
};

struct StopMatcher::Patterns {
  std::vector<StopString> strings;
  std::vector<std::pair<std::string, StopRegex>> regexes;
};

StopMatcher::StopMatcher(const std::vector<std::string>& strings, const std::vector<std::string>& regexes,
                         bool keep_stop)
    : keep_stop_(keep_stop) {
  check_patterns(strings, kMaxStrings, "stop");
  check_patterns(regexes, kMaxRegexes, "stop_regex");
  auto patterns = std::make_shared<Patterns>();
  for (const std::string& text : strings) {
    if (!text.empty()) patterns->strings.emplace_back(text);
  }
  for (const std::string& text : regexes) patterns->regexes.emplace_back(text, StopRegex(text));
  string_progress_.resize(patterns->strings.size());
  regex_starts_.resize(patterns->regexes.size());
  patterns_ = std::move(patterns);
}

std::string StopMatcher::push(std::string_view text) {
  if (matched_ || text.empty()) return {};
  const size_t old_size = text_.size();
  text_ += text;

  // The first match to end wins, and then the longest, so that it does not matter how the text was cut up.
  RegexMatch best{};
  const auto offer = [&](RegexMatch match, const std::string& pattern) {
    if (matched_ && std::tie(best.end, best.begin) <= std::tie(match.end, match.begin)) return;
    best = match;
    matched_ = pattern;
  };

  size_t safe = text_.size();
  for (size_t i = 0; i < string_progress_.size(); ++i) {
    const StopString& stop = patterns_->strings[i];
    size_t& progress = string_progress_[i];
    size_t end = old_size;
    while (end < text_.size() && progress < stop.text().size()) progress = stop.advance(progress, text_[end++]);
    if (progress == stop.text().size()) offer({end - progress, end}, stop.text());
    safe = std::min(safe, end - progress);
  }
  ptrdiff_t budget = kRegexSteps + kRegexStepsPerByte * std::ssize(text);
  for (size_t i = 0; i < regex_starts_.size(); ++i) {
    const auto& [pattern, regex] = patterns_->regexes[i];
    if (const auto match = regex.find(text_, regex_starts_[i], budget)) offer(*match, pattern);
    safe = std::min(safe, regex_starts_[i]);
  }
  if (matched_) return release(keep_stop_ ? best.end : best.begin);
  return release(keep_stop_ ? text_.size() : safe);
}

std::string StopMatcher::finish() { return matched_ ? std::string() : release(text_.size()); }

std::string StopMatcher::release(size_t end) {
  // A regex's look-ahead can end a match inside text that keep_stop has already let out.
  if (end <= released_) return {};
  const size_t begin = std::exchange(released_, end);
  return text_.substr(begin, end - begin);
}

}  // namespace minke
