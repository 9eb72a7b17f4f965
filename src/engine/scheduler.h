#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/chunk_planner.h"
#include "engine/engine.h"
#include "engine/radix_cache.h"
#include "engine/sequence.h"
#include "engine/speculator.h"

namespace minke {

double steady_seconds();

// Decides what each step computes and turns its results into updates. It has no thread and calls nobody back.
class Scheduler {
 public:
  Scheduler(Executor& executor, const EngineOptions& options, std::function<double()> clock = steady_seconds);

  // Tickets rise, so they give the order of age.
  void add(Ticket ticket, Request request);
  void abort(Ticket ticket);
  // Ends every request. It is safe after prepare_step() or run_step() has thrown.
  void end_all(Finish finish, const std::string& failure = {});
  // Refuses while busy.
  bool flush_cache();

  bool busy() const { return !running_.empty() || !waiting_.empty(); }

  // While busy, these two make one step, and no request is added or ended between them.
  void prepare_step();
  void run_step();

  // In order. The caller empties it.
  std::vector<std::pair<Ticket, Update>>& updates() { return updates_; }

  // The counts of requests and pages.
  EngineStatus status() const;
  const Step& step() const { return step_; }

 private:
  struct Waiting {
    std::unique_ptr<Sequence> sequence;
    int overtaken = 0;
  };

  // A sequence's part in the step.
  struct Turn {
    Sequence* sequence = nullptr;
    bool decoding = false;
    std::optional<Update> update;

    bool finished() const { return update && update->finish; }
  };

  int pages_needed() const;
  void retract_until_all_fit();
  void admit();
  void adopt(Sequence& sequence);
  void add_run(Sequence& sequence, int tokens);
  double timed_run(Step& step);
  void draft();
  void conclude(Turn& turn);
  void retire(Sequence& sequence, Update last);

  Executor& executor_;
  StepLimits limits_;
  std::function<double()> clock_;
  RadixCache cache_;
  ChunkPlanner planner_;
  std::optional<Drafter> drafter_;
  std::optional<Speculator> speculator_;
  std::map<Ticket, Waiting> waiting_;
  std::vector<std::unique_ptr<Sequence>> running_;  // oldest first
  std::vector<std::pair<Ticket, Update>> updates_;

  Step step_;
  std::vector<Turn> turns_;  // one per run
  std::vector<DraftOrder> orders_;
  std::vector<Chunk> chunks_;
};

}  // namespace minke
