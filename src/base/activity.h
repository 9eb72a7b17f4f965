#pragma once

#include <cstddef>
#include <cstdint>

namespace minke {

// What the process is doing, for /health, the watchdog and the report of a fatal signal. Names are string literals.
struct Activity {
  const char* stage;
  const char* op;  // null between ops
  size_t op_index;
  uint64_t finished_work;  // ops, and calls of note_progress
  uint64_t done_bytes;     // of the transfer that this stage is making, if any
  uint64_t total_bytes;

  bool operator==(const Activity&) const = default;
};

// Takes no lock, so a signal handler may call it.
Activity current_activity();

// Such as "loading weights".
void enter_stage(const char* name);
void note_transfer(uint64_t done_bytes, uint64_t total_bytes);

// Tells the watchdog that a piece of work which is no op has ended, such as a read or a question to the hub.
void note_progress();

// A backend holds one of these while it runs an op. An op that never finishes trips the watchdog.
class RunningOp {
 public:
  RunningOp(const char* name, size_t index);
  ~RunningOp();
  RunningOp(const RunningOp&) = delete;
  RunningOp& operator=(const RunningOp&) = delete;
};

}  // namespace minke
