#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include "engine/driver.h"

namespace minke {
namespace {

constexpr StepLimits kRoomy{.tokens = 64, .sequences = 8, .context = 1024, .pages = 256};
constexpr StepLimits kOneContext{.tokens = 64, .sequences = 8, .context = 512, .pages = 32};

struct FakeDriver : private FakeExecutor, Driver {
  explicit FakeDriver(const StepLimits& limits)
      : FakeExecutor(limits.pages), Driver(*this, {.limits = limits, .chunk_seconds = std::nullopt}) {}
};

Request request_of(int prompt_tokens, unsigned seed, int max_new_tokens = 1) {
  return {.prompt = random_tokens(prompt_tokens, seed), .max_new_tokens = max_new_tokens};
}

TEST(Scheduler, ScoresEachPositionWithTheLogitsBeforeIt) {
  for (const int from : {0, 1, 64, 65, 149, 150}) {
    FakeDriver driver(kRoomy);
    driver.run(request_of(150, 1));
    Request request = request_of(150, 1, 5);
    request.logprobs = {.prompt_from = from, .top = 1, .asked = {3}};
    const Update& reply = driver.run(request);

    const int first = std::max(from, 1);
    EXPECT_EQ(reply.cached_tokens, first - 1);
    ASSERT_EQ(std::ssize(reply.prompt), 150 - first);
    const std::vector<TokenId> tokens = joined(request.prompt, ids_of(reply.output));
    for (int position = first; position < 155; ++position) {
      const auto expected = [&](TokenId token) {
        return TokenLogprob{token, FakeExecutor::logprob(std::span(tokens).first(position), token)};
      };
      EXPECT_EQ(position < 150 ? reply.prompt[position - first] : reply.output.at(position - 150),
                (ScoredToken{tokens[position], expected(tokens[position]).logprob, {expected(0)}, {expected(3)}}));
    }
  }
}

TEST(Scheduler, APromptThatFillsTheContextCanBeReadAndScored) {
  FakeDriver driver(kOneContext);
  Request request = request_of(512, 1, 0);
  request.logprobs = {.prompt_from = 0};
  const Update& reply = driver.run(request);
  EXPECT_EQ(reply.finish, Finish::Length);
  EXPECT_EQ(reply.prompt.size(), 511);
  EXPECT_TRUE(reply.output.empty());
  EXPECT_EQ(driver.run(request_of(511, 1)).cached_tokens, 510);
}

TEST(Scheduler, ARequestThatCanNeverFitFailsAlone) {
  FakeDriver driver(kOneContext);
  EXPECT_EQ(driver.run(request_of(500, 1, 13)).finish, Finish::Failed);
  EXPECT_EQ(driver.run(request_of(0, 1)).finish, Finish::Failed);
  EXPECT_EQ(driver.run(request_of(500, 1, 12)).finish, Finish::Length);
}

TEST(Scheduler, AStopTokenEndsTheReplyOnceTheMinimumIsMet) {
  FakeDriver driver(kRoomy);
  const Update& reply = driver.run(
      {.prompt = {1}, .max_new_tokens = 4, .min_new_tokens = 3, .stop_tokens = {6, 2}, .logit_bias = {{2, 100.0F}}});
  EXPECT_EQ(reply.finish, Finish::Stop);
  ASSERT_EQ(reply.output.size(), 4);
  EXPECT_EQ(reply.output.back().token, 2);
}

TEST(Scheduler, TheNextTurnReusesThePromptAndTheReply) {
  FakeDriver driver(kRoomy);
  const Update& first = driver.run(request_of(50, 1, 20));
  const auto turn = joined(joined(random_tokens(50, 1), ids_of(first.output)), {1, 2, 3});
  EXPECT_EQ(driver.run({.prompt = turn, .max_new_tokens = 1}).cached_tokens, 69);
}

TEST(Scheduler, ARetryReusesTheChunksFinishedBeforeAnAbort) {
  FakeDriver driver(kRoomy);
  const Ticket ticket = driver.add(request_of(500, 1));
  driver.step();
  driver.step();
  driver.abort(ticket);
  driver.abort(ticket);
  EXPECT_EQ(driver.reply(ticket).finish, Finish::Aborted);
  EXPECT_EQ(driver.run(request_of(500, 1)).cached_tokens, 128);
  EXPECT_EQ(driver.executor.computed_tokens, 500);
}

TEST(Scheduler, RequestsThatArriveTogetherComputeTheirCommonPrefixOnce) {
  for (const int common : {12, 64, 301}) {
    FakeDriver driver(kRoomy);
    for (TokenId own = 0; own < 8; ++own) {
      driver.add({.prompt = joined(random_tokens(common, 1), std::vector(20 - own, own)), .max_new_tokens = 1});
    }
    driver.finish();
    EXPECT_EQ(driver.executor.computed_tokens, common + 132);
  }
}

TEST(Scheduler, SamplesOfOnePromptRecomputeOnlyItsLastToken) {
  FakeDriver driver(kOneContext);
  for (int sample = 0; sample < 8; ++sample) driver.add(request_of(301, 1, 10));
  driver.finish();
  EXPECT_EQ(driver.executor.computed_tokens, 301 + 7 + 8 * 9);
}

TEST(Scheduler, AFollowerCarriesOnWhenItsLeaderIsAborted) {
  FakeDriver driver(kRoomy);
  const Ticket leader = driver.add(request_of(300, 1));
  const Ticket follower = driver.add(request_of(300, 1));
  driver.step();
  driver.abort(leader);
  driver.finish();
  EXPECT_EQ(driver.reply(follower).finish, Finish::Length);
  EXPECT_EQ(driver.executor.computed_tokens, 300);
}

TEST(Scheduler, RequestsWithOtherSaltsDoNotWaitForEachOther) {
  FakeDriver driver(kRoomy);
  driver.add(request_of(30, 1));
  driver.add({.prompt = random_tokens(30, 1), .max_new_tokens = 1, .cache_salt = "other"});
  driver.step();
  EXPECT_FALSE(driver.scheduler.busy());
}

TEST(Scheduler, AShortPromptPassesALongOneWhileOthersDecode) {
  FakeDriver driver(kRoomy);
  const Ticket stream = driver.add(request_of(5, 1, 100));
  const Ticket long_one = driver.add(request_of(900, 2));
  driver.step();
  const Ticket short_one = driver.add(request_of(5, 3));
  driver.step();
  EXPECT_EQ(driver.reply(short_one).finish, Finish::Length);
  for (size_t steps = 2; !driver.reply(long_one).finish; ++steps) {
    EXPECT_EQ(driver.reply(stream).output.size(), steps);
    driver.step();
  }
}

TEST(Scheduler, ALongPromptKeepsHalfOfEachStepUnderAFloodOfShortOnes) {
  FakeDriver driver(kRoomy);
  const Ticket long_one = driver.add(request_of(640, 1));
  for (unsigned step = 0; step < 20; ++step) {
    for (unsigned index = 0; index < 4; ++index) driver.add(request_of(30, 2 + step * 4 + index));
    driver.step();
  }
  EXPECT_EQ(driver.reply(long_one).finish, Finish::Length);
}

TEST(Scheduler, ARequestThatWaitsForPagesIsOvertakenOnlySoOften) {
  FakeDriver driver(kOneContext);
  driver.add(request_of(100, 1, 100));
  const Ticket large = driver.add(request_of(500, 2));
  Ticket last = 0;
  for (unsigned seed = 3; seed < 30; ++seed) last = driver.add(request_of(5, seed));
  for (int step = 0; step < 50; ++step) driver.step();
  EXPECT_TRUE(driver.reply(large + 1).finish);
  EXPECT_FALSE(driver.reply(last).finish);
  driver.finish();
  EXPECT_EQ(driver.reply(large).finish, Finish::Length);
}

TEST(Scheduler, RetractsTheYoungestAndDoesNotThrash) {
  FakeDriver driver(kOneContext);
  for (unsigned seed = 0; seed < 12; ++seed) driver.add(request_of(12, seed, 500));
  driver.step();
  EXPECT_GT(driver.scheduler.status().running, 4);
  driver.finish();
  EXPECT_EQ(driver.reply(0).retractions, 0);
  EXPECT_GT(driver.reply(1).retractions, 0);
  for (Ticket ticket = 0; ticket < 12; ++ticket) {
    EXPECT_EQ(driver.reply(ticket).output.size(), 500);
    EXPECT_LE(driver.reply(ticket).retractions, 4);
  }
  EXPECT_LT(driver.executor.computed_tokens, 2 * 12 * 512);
}

TEST(Scheduler, NonFiniteLogitsFailOneRequestAndLeaveNothingOfItCached) {
  FakeDriver driver(kRoomy);
  driver.run(request_of(32, 1));
  const auto poisoned = joined(joined(random_tokens(100, 1), {FakeExecutor::kPoison}), random_tokens(100, 2));
  const Ticket bad = driver.add({.prompt = poisoned, .max_new_tokens = 5});
  const Ticket good = driver.add({.prompt = random_tokens(16, 3), .max_new_tokens = 17, .cache_salt = "other"});
  driver.finish();
  EXPECT_EQ(driver.reply(bad).finish, Finish::Failed);
  EXPECT_TRUE(driver.reply(bad).output.empty());
  EXPECT_EQ(driver.reply(good).finish, Finish::Length);
  EXPECT_EQ(driver.scheduler.status().cached_pages, 4);
  EXPECT_EQ(driver.run(request_of(100, 1)).cached_tokens, 32);
}

TEST(Scheduler, AFailureAlsoDropsTheUntestedPagesThatItRead) {
  FakeDriver driver(kRoomy);
  const Request bad{.prompt = joined({FakeExecutor::kPoison}, random_tokens(200, 1)), .max_new_tokens = 1};
  const Ticket aborted = driver.add(bad);
  driver.step();
  driver.abort(aborted);
  EXPECT_EQ(driver.run(bad).finish, Finish::Failed);
  EXPECT_EQ(driver.scheduler.status().free_pages, kRoomy.pages);
}

TEST(Scheduler, FlushesOnlyWhenIdle) {
  FakeDriver driver(kRoomy);
  driver.add(request_of(100, 1));
  EXPECT_FALSE(driver.scheduler.flush_cache());
  driver.finish();
  EXPECT_TRUE(driver.scheduler.flush_cache());
  EXPECT_EQ(driver.run(request_of(100, 1)).cached_tokens, 0);
}

}  // namespace
}  // namespace minke
