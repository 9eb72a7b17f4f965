#include "doctor/log/patterns.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

namespace minke::doctor {
namespace {

constexpr char kEdge = '\n';

constexpr auto kSymbols = [] {
  std::array<uint8_t, 256> symbols{};
  for (int byte = 0; byte < 128; ++byte) symbols[byte] = byte >= 'A' && byte <= 'Z' ? byte + 'a' - 'A' : byte;
  return symbols;
}();

uint8_t symbol_of(unsigned char byte) { return kSymbols[byte]; }

std::vector<std::string_view> pieces_between(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start < text.size(); start += pieces.back().size() + separator.size()) {
    pieces.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return pieces;
}

}  // namespace

PatternSet::PatternSet(std::span<const std::string_view> patterns) : next_(1), nodes_(1) {
  for (size_t pattern = 0; pattern < patterns.size(); ++pattern) {
    for (const std::string_view alternative : pieces_between(patterns[pattern], " | ")) {
      std::vector<State> phrases;
      for (const std::string_view phrase : pieces_between(alternative, " & ")) phrases.push_back(add_phrase(phrase));
      nodes_[phrases.front()].alternatives.push_back({pattern, {phrases.begin() + 1, phrases.end()}});
    }
  }
  if (nodes_.size() > std::numeric_limits<State>::max()) throw std::length_error("The patterns are too long.");
  link_suffixes();
}

PatternSet::State PatternSet::add_phrase(std::string_view phrase) {
  State state = 0;
  for (const char letter : phrase) {
    const uint8_t symbol = symbol_of(letter == '^' || letter == '$' ? kEdge : letter);
    if (next_[state][symbol] == 0) {
      next_[state][symbol] = next_.size();
      next_.emplace_back();
      nodes_.emplace_back();
    }
    state = next_[state][symbol];
  }
  nodes_[state].length = phrase.size();
  nodes_[state].phrases = {state};
  return state;
}

// Where a phrase breaks off, the search goes on from the longest suffix of it that starts another.
void PatternSet::link_suffixes() {
  std::vector<std::pair<State, State>> queue{{0, 0}};
  for (size_t done = 0; done < queue.size(); ++done) {
    const auto [state, suffix] = queue[done];
    for (const State phrase : nodes_[suffix].phrases) nodes_[state].phrases.push_back(phrase);
    for (size_t symbol = 0; symbol < next_[state].size(); ++symbol) {
      const State fallback = state == 0 ? 0 : next_[suffix][symbol];
      if (State& next = next_[state][symbol]; next == 0) {
        next = fallback;
      } else {
        queue.emplace_back(next, fallback);
      }
    }
  }
}

void PatternSet::note_phrases(State state, size_t end) {
  for (const State phrase : nodes_[state].phrases) {
    Node& node = nodes_[phrase];
    if (std::exchange(node.seen_in_line, line_) != line_) seen_.emplace_back(phrase, end - std::min(end, node.length));
  }
}

std::span<const PatternSet::Match> PatternSet::match(std::string_view line) {
  ++line_;
  seen_.clear();
  State state = next_[0][kEdge];
  for (size_t i = 0; i < line.size(); ++i) {
    state = next_[state][symbol_of(line[i])];
    if (!nodes_[state].phrases.empty()) [[unlikely]]
      note_phrases(state, i + 1);
  }
  note_phrases(next_[state][kEdge], line.size() + 1);

  matches_.clear();
  const auto is_seen = [&](State phrase) { return nodes_[phrase].seen_in_line == line_; };
  for (const auto& [phrase, offset] : seen_) {
    for (const auto& [pattern, others] : nodes_[phrase].alternatives) {
      if (std::ranges::all_of(others, is_seen)) matches_.push_back({pattern, offset});
    }
  }
  std::ranges::sort(matches_);
  matches_.erase(std::ranges::unique(matches_, {}, &Match::pattern).begin(), matches_.end());
  return matches_;
}

}  // namespace minke::doctor
