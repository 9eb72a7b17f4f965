// Chunk sizes, on simulated machines whose steps move the driver's clock.

#include <algorithm>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "engine/driver.h"

namespace minke {
namespace {

constexpr StepLimits kLimits{.tokens = 8192, .sequences = 4, .context = 40'000, .pages = 4000};

struct Machine {
  double token_seconds = 0;
  double doubling_depth = 0;  // where attention costs as much as the rest
  double expert_seconds = 0;  // reading every expert, which a few dozen tokens make necessary
};

class Simulation {
 public:
  explicit Simulation(const Machine& machine) : machine_(machine) {
    fake_.on_step = [this](const Step& step) { time(step); };
  }

  void start_stream() {
    driver_.add({.prompt = {1, 2, 3}, .max_new_tokens = 30'000});
    driver_.step();
  }

  // The seconds of each step that the prompt took, but the last.
  std::vector<double> prefill(int tokens) {
    const Ticket ticket = driver_.add({.prompt = random_tokens(tokens, random_()), .max_new_tokens = 1});
    std::vector<double> seconds;
    while (!driver_.reply(ticket).finish) {
      const double start = driver_.now;
      driver_.step();
      seconds.push_back(driver_.now - start);
    }
    seconds.pop_back();
    return seconds;
  }

  void stall_next_step(double seconds) { stall_ = seconds; }

 private:
  void time(const Step& step) {
    double tokens = 0;
    double keys = 0;
    for (const SequenceRun& run : step.runs) {
      const auto count = static_cast<double>(run.tokens.size());
      tokens += count;
      keys += count * (run.position + count / 2);
    }
    const double exact = machine_.token_seconds * (8 + tokens + keys / machine_.doubling_depth) +
                         machine_.expert_seconds * (1 - std::pow(31.0 / 32, tokens));
    driver_.now += exact * std::uniform_real_distribution(0.9, 1.1)(random_) + std::exchange(stall_, 0);
  }

  Machine machine_;
  std::mt19937 random_{1};
  double stall_ = 0;
  FakeExecutor fake_{kLimits.pages};
  Driver driver_{fake_, {.limits = kLimits}};
};

// A few steps may be shorter while the price is being learnt.
void expect_near_target(const std::vector<double>& seconds, double target, size_t learning = 3) {
  ASSERT_GT(seconds.size(), learning);
  for (size_t step = 0; step < seconds.size(); ++step) {
    EXPECT_LT(seconds[step], target * 1.5) << "step " << step;
    if (step >= learning) {
      EXPECT_GT(seconds[step], target / 1.5) << "step " << step;
    }
  }
}

TEST(ChunkPlanner, StepsTakeAboutTwoSecondsAtAnyDepthWhileOthersDecode) {
  for (const Machine& machine : {Machine{0.0005, 2000}, Machine{0.005, 1500}, Machine{0.003, 30'000, 0.8}}) {
    SCOPED_TRACE(machine.token_seconds);
    Simulation simulation(machine);
    simulation.start_stream();
    expect_near_target(simulation.prefill(12'000), 2);
    expect_near_target(simulation.prefill(12'000), 2, 0);
  }
}

TEST(ChunkPlanner, StepsTakeAboutFourSecondsWhenNobodyDecodes) {
  expect_near_target(Simulation({0.005, 4000}).prefill(10'000), 4);
}

TEST(ChunkPlanner, TheFirstStepIsCautious) { EXPECT_LT(Simulation({0.05, 4000}).prefill(1000).front(), 8); }

TEST(ChunkPlanner, AFastMachineReachesFullChunksAfterOneStep) {
  EXPECT_EQ(Simulation({1e-5, 4000}).prefill(8192).size(), 1);
}

TEST(ChunkPlanner, ASlowMachineStillBatchesDozensOfTokens) {
  Simulation simulation({0.2, 4000, 5});
  simulation.start_stream();
  EXPECT_LT(simulation.prefill(1000).size(), 1000 / 32);
}

TEST(ChunkPlanner, RecoversFromAStall) {
  Simulation simulation({0.005, 4000});
  simulation.start_stream();
  simulation.prefill(3000);
  simulation.stall_next_step(600);
  simulation.prefill(20);
  expect_near_target(simulation.prefill(6000), 2);
}

TEST(ChunkPlanner, ManyShortPromptsDoNotSpoilThePriceOfALongOne) {
  Simulation simulation({0.003, 2000, 0.5});
  simulation.start_stream();
  for (int index = 0; index < 300; ++index) simulation.prefill(10 + index % 40);
  expect_near_target(simulation.prefill(8000), 2);
}

}  // namespace
}  // namespace minke
