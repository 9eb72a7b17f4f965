#include "engine/drafts.h"

#include <algorithm>
#include <bit>

namespace minke {
namespace {

// What is expected of each kind of guess, and how many tries that is worth. The draft pass gets more trust, because
// it cannot clear its record while it is idle.
constexpr std::array kFirstChances{0.8, 0.2, 0.35, 0.55, 0.75, 0.85, 0.93};
constexpr double kFirstPassTries = 5;
constexpr double kFirstMatchTries = 3;
constexpr double kKeptPerTry = 0.97;

}  // namespace

double Drafts::chance(int index) const {
  const Record& record = records_[kind(index)];
  const double first_tries = match == 0 ? kFirstPassTries : kFirstMatchTries;
  return (record.hits + first_tries * kFirstChances[kind(index)]) / (record.tries + first_tries);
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
