#include "engine/drafts.h"

#include <algorithm>
#include <bit>

namespace minke {
namespace {

// What is expected of each kind of guess, and how many tries that is worth.
constexpr std::array kFirstChances{0.75, 0.2, 0.35, 0.55, 0.75, 0.85, 0.93};
constexpr double kFirstTries = 3;
constexpr double kKeptPerTry = 0.97;

}  // namespace

double Drafts::chance(int index) const {
  const Record& record = records_[kind(index)];
  return (record.hits + kFirstTries * kFirstChances[kind(index)]) / (record.tries + kFirstTries);
}

void Drafts::settle(std::span<const TokenId> drawn) {
  for (int index = 0; index < std::min(std::ssize(tokens), std::ssize(drawn)); ++index) {
    Record& record = records_[kind(index)];
    record.hits = record.hits * kKeptPerTry + (tokens[index] == drawn[index] ? 1 : 0);
    record.tries = record.tries * kKeptPerTry + 1;
  }
  tokens.clear();
  offered = 0;
}

int Drafts::kind(int index) const {
  return match == 0 ? 0 : std::min(kKinds - 1, std::bit_width(static_cast<unsigned>(match + index)));
}

}  // namespace minke
