#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <thread>
#include <vector>

#include "backends/cpu/teams.h"

namespace minke::cpu {

// Runs short phases back to back. Workers spin between phases and sleep when none comes. A phase ends when its tasks
// have, not when every thread has shown up, so a thread that the system has set aside delays nobody.
class ThreadPool {
 public:
  // The thread that calls run() counts among the first team's.
  explicit ThreadPool(std::span<const Team> teams);
  ~ThreadPool();

  // Calls body(task, thread) for each task, from this thread (number 0) and the workers. `body` must not throw.
  // Task t is meant for team t % teams; another team takes it only when it has none of its own left.
  template <class Body>
  void run(int tasks, const Body& body) {
    if (tasks <= 1 || workers_.empty()) {
      for (int task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    body_ = &body;
    call_ = [](const void* erased, int task, int thread) { (*static_cast<const Body*>(erased))(task, thread); };
    run_phase(tasks);
  }

 private:
  // The phase's number of tasks in the upper half and the team's next in the lower. One word, so that whatever a late
  // thread claims belongs to the current phase.
  struct alignas(64) Tickets {
    std::atomic<uint64_t> word = 0;
  };

  void run_phase(int tasks);
  void work(int team, int thread);
  void serve(int team, int thread);

  std::vector<Tickets> tickets_;
  const void* body_ = nullptr;
  void (*call_)(const void*, int, int) = nullptr;
  alignas(64) std::atomic<int> finished_ = 0;
  alignas(64) std::atomic<uint32_t> phase_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace minke::cpu
