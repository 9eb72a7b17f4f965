#pragma once

#include <span>
#include <utility>

#include "engine/engine.h"

namespace minke {

// Measures the recent rate of generation, and logs a line about the engine's work every few seconds of it.
class Throughput {
 public:
  // Counts a step that took `seconds`, scheduling included. Idle time is never counted.
  void count(const Step& step, std::span<const std::pair<Ticket, Update>> updates, double seconds,
             const EngineStatus& status);

  double generated_per_second() const { return recent_seconds_ > 0 ? recent_generated_ / recent_seconds_ : 0; }
  const DraftCounts& drafts() const { return drafts_; }

 private:
  struct Totals {
    double seconds = 0;
    double steps = 0;
    double runs = 0;
    double computed = 0;
    double generated = 0;
    DraftCounts drafts;
  };

  double recent_generated_ = 0;  // both fade with time
  double recent_seconds_ = 0;
  DraftCounts drafts_;
  Totals unlogged_;
};

}  // namespace minke
