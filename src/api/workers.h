#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace minke::api {

// A few threads that run tasks in the order in which they fall due. A task must not throw.
class Workers {
 public:
  explicit Workers(int threads);
  ~Workers();

  void post(std::function<void()> task, std::chrono::milliseconds delay = {});

  // Waits for the running tasks. Those that are queued, or posted later, never run.
  void stop();

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<std::chrono::steady_clock::time_point, std::function<void()>> tasks_;
  bool stopped_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace minke::api
