#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace minke {

// Ends a stream of text at the first stop string or regex to be completed, holding back text that may turn out to
// begin one. Copies share the compiled patterns, so build one for a request and copy it for each choice.
class StopMatcher {
 public:
  static constexpr size_t kMaxStrings = 256;
  static constexpr size_t kMaxRegexes = 32;
  static constexpr size_t kMaxPatternBytes = 4096;

  // Empty patterns never match. `keep_stop` leaves the matched text in the output. Throws an InputError past the limits
  // above or for a bad regex.
  StopMatcher(const std::vector<std::string>& strings, const std::vector<std::string>& regexes, bool keep_stop);

  // Takes whole characters, and returns those that are now safe to send: nothing more once a stop has matched. Throws
  // an InputError, which should fail the request, if a regex uses up its budget of steps.
  std::string push(std::string_view text);
  // What was held back, when the stream ends for another reason.
  std::string finish();

  // The stop string or regex that matched, as it was given.
  const std::optional<std::string>& matched() const { return matched_; }

 private:
  struct Patterns;

  std::string release(size_t end);

  std::shared_ptr<const Patterns> patterns_;
  bool keep_stop_;
  std::string text_;  // all of it, since a regex may look behind
  size_t released_ = 0;
  std::vector<size_t> string_progress_;  // how many bytes of each string the text now ends with
  std::vector<size_t> regex_starts_;     // the earliest place where each regex may yet match
  std::optional<std::string> matched_;
};

}  // namespace minke
