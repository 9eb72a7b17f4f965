#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "engine/request.h"
#include "program/backend.h"
#include "program/speculation.h"

namespace minke {

struct EngineOptions {
  StepLimits limits;  // those that the executor was bound with; the pool holds at least one full context
  // While others decode, a step takes only as much prompt as fits this time, and otherwise twice as much. Without it,
  // only limits.tokens applies.
  std::optional<double> chunk_seconds = 2.0;
  bool prefix_cache = true;
  int max_queued = 4096;  // requests that wait for a slot or for pages
  std::optional<Speculation> speculation;
};

struct EngineStatus {
  int running = 0;
  int waiting = 0;
  int free_pages = 0;
  int cached_pages = 0;  // held by the prefix cache alone
  int used_pages = 0;
  int64_t evicted_pages = 0;     // since the start
  DraftCounts drafts;            // since the start
  double tokens_per_second = 0;  // generated, recently
  bool healthy = true;           // false once a step has thrown; every request fails from then on
};

// Serves requests on a thread of its own. Every method may be called from any thread, and none waits for a step.
class Engine {
 public:
  using Ticket = minke::Ticket;

  Engine(Executor& executor, const EngineOptions& options);
  // Aborts what is left.
  ~Engine();

  // Returns nothing, and never calls the sink, if the queue is full.
  std::optional<Ticket> submit(Request request, UpdateSink sink);

  // Takes effect before the next step. A ticket that has finished is ignored.
  void abort(Ticket ticket);

  // Empties the prefix cache, unless requests are running or waiting. `done` runs on the engine's thread.
  void flush_cache(std::function<void(bool flushed)> done);

  EngineStatus status() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace minke
