#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace minke::doctor {

// Looks for many patterns at the cost of one table look-up per byte (Aho-Corasick).
//
// A pattern is alternatives between " | ", and an alternative is phrases between " & " that must all be in the line.
// Phrases are ASCII and ignore case; ^ and $ stand for the ends of the line. An empty pattern matches nothing.
class PatternSet {
 public:
  struct Match {
    size_t pattern;
    size_t offset;  // of the alternative's first phrase

    auto operator<=>(const Match&) const = default;
  };

  explicit PatternSet(std::span<const std::string_view> patterns);

  // One for each pattern that matches, in their order. Valid until the next call.
  std::span<const Match> match(std::string_view line);

 private:
  using State = uint16_t;

  struct Alternative {
    size_t pattern;
    std::vector<State> other_phrases;
  };

  // A phrase goes by the state in which it ends.
  struct Node {
    size_t length = 0;
    std::vector<State> phrases;             // that end here: this one, and those that are suffixes of it
    std::vector<Alternative> alternatives;  // that start with this phrase
    uint64_t seen_in_line = 0;
  };

  State add_phrase(std::string_view phrase);
  void link_suffixes();
  void note_phrases(State state, size_t end);

  std::vector<std::array<State, 128>> next_;
  std::vector<Node> nodes_;
  uint64_t line_ = 0;
  std::vector<std::pair<State, size_t>> seen_;
  std::vector<Match> matches_;
};

}  // namespace minke::doctor
