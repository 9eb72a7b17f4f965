#include "engine/driver.h"

#include <random>

#include <gtest/gtest.h>

namespace minke {

std::vector<TokenId> random_tokens(int count, unsigned seed, int vocabulary) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % vocabulary);
  return tokens;
}

std::vector<TokenId> joined(std::vector<TokenId> first, const std::vector<TokenId>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<TokenId> ids_of(const std::vector<ScoredToken>& scored) {
  std::vector<TokenId> ids;
  ids.reserve(scored.size());
  for (const ScoredToken& one : scored) ids.push_back(one.token);
  return ids;
}

void PrintTo(const ScoredToken& scored, std::ostream* out) { *out << scored.token << ':' << scored.logprob; }

Driver::Driver(Executor& inner, const EngineOptions& options)
    : executor(inner, options.limits), scheduler(executor, options, [this] { return now; }) {}

Ticket Driver::add(Request request) {
  scheduler.add(next_ticket_, std::move(request));
  collect();
  return next_ticket_++;
}

void Driver::abort(Ticket ticket) {
  scheduler.abort(ticket);
  collect();
}

void Driver::step() {
  scheduler.prepare_step();
  scheduler.run_step();
  collect();
}

void Driver::finish() {
  while (scheduler.busy() && !testing::Test::HasFailure()) step();
  EXPECT_EQ(scheduler.status().used_pages, 0);
}

const Update& Driver::run(Request request) {
  const Ticket ticket = add(std::move(request));
  finish();
  return reply(ticket);
}

void Driver::collect() {
  for (auto& [ticket, update] : scheduler.updates()) {
    Update& whole = replies_[ticket];
    EXPECT_FALSE(whole.finish) << "an update followed the last";
    if (whole.prompt.empty() && whole.output.empty()) {
      whole.prompt = std::move(update.prompt);
    } else {
      EXPECT_TRUE(update.prompt.empty()) << "prompt scores came after the first update";
    }
    whole.output.insert(whole.output.end(), update.output.begin(), update.output.end());
    whole.drafts += update.drafts;
    whole.cached_tokens = update.cached_tokens;
    whole.retractions = update.retractions;
    whole.finish = update.finish;
    whole.failure = update.failure;
  }
  scheduler.updates().clear();
}

}  // namespace minke
