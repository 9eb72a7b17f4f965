#pragma once

#include <map>
#include <ostream>

#include "engine/executors.h"
#include "engine/scheduler.h"

namespace minke {

// A seed gives the same tokens at any length.
std::vector<TokenId> random_tokens(int count, unsigned seed, int vocabulary = FakeExecutor::kVocabulary);
std::vector<TokenId> joined(std::vector<TokenId> first, const std::vector<TokenId>& second);
std::vector<TokenId> ids_of(const std::vector<ScoredToken>& scored);
void PrintTo(const ScoredToken& scored, std::ostream* out);

// Steps a scheduler by hand, on a clock that only the test moves, and joins each request's updates into one.
class Driver {
 public:
  Driver(Executor& inner, const EngineOptions& options);

  Ticket add(Request request);
  void abort(Ticket ticket);
  void step();
  // Steps until all is done, and checks that no page is still held.
  void finish();
  const Update& run(Request request);

  const Update& reply(Ticket ticket) { return replies_[ticket]; }

  double now = 0;
  CheckedExecutor executor;
  Scheduler scheduler;

 private:
  void collect();

  Ticket next_ticket_ = 0;
  std::map<Ticket, Update> replies_;
};

}  // namespace minke
