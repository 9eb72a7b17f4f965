#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/token.h"

namespace minke {

// One sequence's guesses at its next tokens, and how good its earlier ones were.
class Drafts {
 public:
  std::vector<TokenId> tokens;
  int match = 0;    // how many tokens before them repeat earlier text, if that is where they come from
  int offered = 0;  // how many of them the next step should check
  // Positions at the end of the page table that the draft pass has not written yet. Negative if it is ahead.
  int lag = 0;

  // That the guess at `index` is right, if those before it are.
  double chance(int index) const;

  // Compares the guesses with what was drawn, also those that no step checked, and forgets them.
  void settle(std::span<const TokenId> drawn);

 private:
  // A guess of the draft pass, or one after a match of 1, 2 to 3, 4 to 7 tokens and so on.
  static constexpr int kKinds = 7;

  struct Record {
    double hits = 0;  // both fade with each try
    double tries = 0;
  };

  int kind(int index) const;

  std::array<Record, kKinds> records_{};
};

}  // namespace minke
