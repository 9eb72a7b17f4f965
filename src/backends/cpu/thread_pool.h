#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace minke::cpu {

// Runs short phases back to back. Workers spin between phases and sleep when none comes. A phase ends when its tasks
// have, not when every thread has shown up, so a thread that the system has set aside delays nobody.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // Calls body(task, thread) for each task, from this thread (number 0) and the workers. `body` must not throw.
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
  void run_phase(int tasks);
  void work(int thread);
  void serve(int thread);

  // The number of tasks in the upper half and the next to claim in the lower. One word, so that whatever a late thread
  // claims belongs to the current phase.
  alignas(64) std::atomic<uint64_t> tickets_ = 0;
  const void* body_ = nullptr;
  void (*call_)(const void*, int, int) = nullptr;
  alignas(64) std::atomic<int> finished_ = 0;
  alignas(64) std::atomic<uint32_t> phase_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace minke::cpu
