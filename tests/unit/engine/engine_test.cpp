#include "engine/engine.h"

#include <chrono>
#include <ctime>
#include <future>
#include <semaphore>
#include <stdexcept>
#include <thread>

#include <gtest/gtest.h>

#include "engine/driver.h"

namespace minke {
namespace {

constexpr EngineOptions kOptions{.limits = {.tokens = 64, .sequences = 2, .context = 4096, .pages = 512},
                                 .max_queued = 2};

struct Submitted {
  std::optional<Ticket> ticket;
  std::future<Update> last;
};

Submitted submit(Engine& engine, int max_new_tokens, bool throwing = false) {
  const auto last = std::make_shared<std::promise<Update>>();
  auto future = last->get_future();
  const auto sink = [last, throwing](Update update) {
    if (update.finish) last->set_value(std::move(update));
    if (throwing) throw std::runtime_error("the sink broke");
  };
  return {engine.submit({.prompt = random_tokens(40, 1), .max_new_tokens = max_new_tokens}, sink), std::move(future)};
}

std::future<bool> flush(Engine& engine) {
  const auto flushed = std::make_shared<std::promise<bool>>();
  auto future = flushed->get_future();
  engine.flush_cache([flushed](bool done) { flushed->set_value(done); });
  return future;
}

// Holds the engine inside its first step.
class Gate {
 public:
  explicit Gate(FakeExecutor& executor) {
    executor.on_step = [this](const Step&) {
      if (std::exchange(passed_, true)) return;
      entered_.release();
      opened_.acquire();
    };
  }

  void await_step() { entered_.acquire(); }
  void open() { opened_.release(); }

 private:
  bool passed_ = false;
  std::binary_semaphore entered_{0};
  std::binary_semaphore opened_{0};
};

TEST(Engine, TheStatusIsUpToDateWhenTheLastUpdateArrives) {
  FakeExecutor executor(kOptions.limits.pages);
  Engine engine(executor, kOptions);
  EXPECT_EQ(submit(engine, 9).last.get().finish, Finish::Length);
  const EngineStatus status = engine.status();
  EXPECT_EQ(status.running + status.waiting + status.used_pages, 0);
  EXPECT_EQ(status.cached_pages, 3);
  EXPECT_TRUE(flush(engine).get());
  EXPECT_EQ(engine.status().free_pages, kOptions.limits.pages);
}

TEST(Engine, NoCallWaitsForAStepAndTheQueueIsBounded) {
  FakeExecutor executor(kOptions.limits.pages);
  Gate gate(executor);
  Engine engine(executor, kOptions);
  Submitted running = submit(engine, 5);
  gate.await_step();
  Submitted next = submit(engine, 5);
  Submitted queued = submit(engine, 5);
  Submitted aborted = submit(engine, 5);
  EXPECT_FALSE(submit(engine, 5).ticket);
  EXPECT_EQ(engine.status().running, 1);
  EXPECT_EQ(engine.status().waiting, 3);
  engine.abort(aborted.ticket.value_or(0));
  std::future<bool> flushed = flush(engine);
  gate.open();
  EXPECT_FALSE(flushed.get());
  EXPECT_EQ(aborted.last.get().finish, Finish::Aborted);
  for (Submitted* served : {&running, &next, &queued}) EXPECT_EQ(served->last.get().finish, Finish::Length);
}

TEST(Engine, ASinkThatThrowsLosesOnlyItsOwnRequest) {
  FakeExecutor executor(kOptions.limits.pages);
  Engine engine(executor, kOptions);
  Submitted broken = submit(engine, 100, true);
  EXPECT_EQ(submit(engine, 100).last.get().finish, Finish::Length);
  EXPECT_EQ(broken.last.get().finish, Finish::Aborted);
  EXPECT_TRUE(engine.status().healthy);
}

TEST(Engine, AStepThatThrowsFailsEveryRequestFromThenOn) {
  FakeExecutor executor(kOptions.limits.pages);
  executor.on_step = [](const Step&) { throw std::runtime_error("the device is gone"); };
  Engine engine(executor, kOptions);
  for (int round = 0; round < 2; ++round) {
    std::array batch{submit(engine, 5), submit(engine, 5)};
    for (Submitted& submitted : batch) {
      const Update last = submitted.last.get();
      EXPECT_EQ(last.finish, Finish::Failed);
      EXPECT_TRUE(last.failure.contains("the device is gone"));
    }
    EXPECT_FALSE(engine.status().healthy);
  }
}

TEST(Engine, DestructionAbortsWhatIsLeft) {
  FakeExecutor executor(kOptions.limits.pages);
  executor.on_step = [](const Step&) { std::this_thread::sleep_for(std::chrono::milliseconds(5)); };
  std::vector<Submitted> left;
  {
    Engine engine(executor, kOptions);
    while (left.size() < 2) left.push_back(submit(engine, 4000));
  }
  for (Submitted& submitted : left) EXPECT_EQ(submitted.last.get().finish, Finish::Aborted);
}

TEST(Engine, UsesNoProcessorTimeWhenIdle) {
  FakeExecutor executor(kOptions.limits.pages);
  Engine engine(executor, kOptions);
  submit(engine, 5).last.get();
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 50);
}

}  // namespace
}  // namespace minke
