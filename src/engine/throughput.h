#pragma once

#include "engine/engine.h"

namespace minke {

// Measures the recent rate of generation, and logs a line about the engine's work every few seconds of it.
class Throughput {
 public:
  // Counts a step that took `seconds`, scheduling included. Idle time is never counted.
  void count(const Step& step, int generated, double seconds, const EngineStatus& status);

  double generated_per_second() const { return recent_seconds_ > 0 ? recent_generated_ / recent_seconds_ : 0; }

 private:
  struct Totals {
    double seconds = 0;
    double steps = 0;
    double runs = 0;
    double computed = 0;
    double generated = 0;
  };

  double recent_generated_ = 0;  // both fade with time
  double recent_seconds_ = 0;
  Totals unlogged_;
};

}  // namespace minke
