// Which drafts are made, on simulated machines whose steps move the driver's clock. property_test.cpp shows that drafts
// change no reply.

#include <random>

#include <gtest/gtest.h>

#include "engine/driver.h"
#include "engine/ngram.h"

namespace minke {
namespace {

using Tokens = std::vector<TokenId>;

constexpr StepLimits kLimits{.tokens = 256, .sequences = 32, .context = 2000, .pages = 1000};
constexpr int kNeverWrong = 1'000'000;

Tokens guesses(const Tokens& text, const Speculation& options = {}) {
  Drafts drafts;
  guess_from_text(text, options, 4, drafts);
  return drafts.tokens;
}

TEST(Ngram, FollowsTheLongestMatchAndTheLatestAmongEquals) {
  const Tokens text{1, 2, 3, 4, 5, 6, 7, 9, 3, 8, 8, 8, 8, 2, 3};
  EXPECT_EQ(guesses(text), (Tokens{4, 5, 6, 7}));
  EXPECT_EQ(guesses(text, {.longest_match = 1}), (Tokens{8, 8, 8, 8}));
  EXPECT_EQ(guesses(text, {.shortest_match = 2}), (Tokens{4, 5, 6, 7}));
  EXPECT_EQ(guesses(text, {.shortest_match = 3}), Tokens{});
}

TEST(Ngram, ContinuesALoopAndGuessesNothingAtANewToken) {
  EXPECT_EQ(guesses({1, 2, 3, 1}), (Tokens{2, 3, 1, 2}));
  EXPECT_EQ(guesses({1, 2, 3}), Tokens{});
  EXPECT_EQ(guesses({1}), Tokens{});
}

struct Prices {
  double step_seconds = 0;
  double row_seconds = 0;
};

struct Machine {
  Prices main;
  Prices draft;
};

constexpr Machine kDense{.main = {0.1, 0.01}, .draft = {0.005, 0.0005}};
// Each row reads experts of its own.
constexpr Machine kMixture{.main = {0.005, 0.1}, .draft = {0.005, 0.0005}};

class Simulation {
 public:
  Simulation(const Machine& machine, std::optional<Drafter> drafter, int mistake_period)
      : fake(kLimits.pages, drafter), driver(fake, {.limits = kLimits, .speculation = drafter.transform(speculation)}) {
    fake.mistake_period = mistake_period;
    fake.on_step = [this, machine, mtp = drafter == Drafter::Mtp](const Step& step) {
      const auto& [step_seconds, row_seconds] = step.pass == Pass::Main ? machine.main : machine.draft;
      // MTP skips most of its weights unless it has to guess.
      double seconds = mtp && step.outputs.empty() ? 0 : step_seconds;
      for (const SequenceRun& run : step.runs) seconds += row_seconds * static_cast<double>(run.tokens.size());
      driver.now += seconds * std::uniform_real_distribution(0.9, 1.1)(random_);
    };
  }

  double seconds_for(int requests, int tokens) {
    const double start = driver.now;
    for (int i = 0; i < requests; ++i) driver.add({.prompt = random_tokens(9, i), .max_new_tokens = tokens});
    while (driver.scheduler.busy()) driver.step();
    return driver.now - start;
  }

  FakeExecutor fake;
  Driver driver;

 private:
  static Speculation speculation(Drafter drafter) {
    return {.drafter = drafter, .depth = 4, .hidden_width = drafter == Drafter::Mtp ? FakeExecutor::kHiddenWidth : 0};
  }

  std::mt19937 random_{1};
};

double speedup(const Machine& machine, Drafter drafter, int mistake_period, int requests) {
  const int tokens = requests == 1 ? 1000 : 200;
  return Simulation(machine, {}, 1).seconds_for(requests, tokens) /
         Simulation(machine, drafter, mistake_period).seconds_for(requests, tokens);
}

// Five tokens in a step of five rows, after four draft passes, would be 3.2 times as fast.
TEST(BackOff, GoodDraftsAreUsedWhereRowsAreCheap) {
  for (const Drafter drafter : {Drafter::Mtp, Drafter::Model}) EXPECT_GT(speedup(kDense, drafter, kNeverWrong, 1), 3);
}

TEST(BackOff, UselessDraftsCostLittle) {
  for (const Drafter drafter : {Drafter::Ngram, Drafter::Mtp, Drafter::Model}) {
    for (const Machine& machine : {kDense, kMixture}) EXPECT_GT(speedup(machine, drafter, 1, 1), 0.97);
  }
}

TEST(BackOff, FairDraftsPayOnlyWhereRowsAreCheap) {
  EXPECT_GT(speedup(kDense, Drafter::Mtp, 3, 1), 1.8);
  EXPECT_GT(speedup(kMixture, Drafter::Mtp, 3, 1), 0.96);
  EXPECT_GT(speedup(kDense, Drafter::Mtp, 3, 32), 0.96);
}

TEST(BackOff, DraftsReturnWhenTheyBecomeGood) {
  Simulation simulation(kDense, Drafter::Model, 1);
  const Ticket ticket = simulation.driver.add({.prompt = {1, 2, 3}, .max_new_tokens = 1500});
  simulation.fake.mistakes_end = 300;
  simulation.driver.finish();
  EXPECT_LT(simulation.driver.reply(ticket).drafts.steps, 300 + 1200 / 3);
}

TEST(Mtp, APrefixHitEndsOnePositionBeforeThePromptsPart) {
  Simulation simulation(kDense, Drafter::Mtp, kNeverWrong);
  Driver& driver = simulation.driver;
  const Tokens common = random_tokens(2 * kPageTokens, 1);
  driver.run({.prompt = joined(common, {1, 1}), .max_new_tokens = 9});
  EXPECT_EQ(driver.run({.prompt = joined(common, {1, 1}), .max_new_tokens = 9}).cached_tokens, 2 * kPageTokens + 1);
  EXPECT_EQ(driver.run({.prompt = joined(common, {2, 1}), .max_new_tokens = 9}).cached_tokens, 2 * kPageTokens - 1);
}

}  // namespace
}  // namespace minke
