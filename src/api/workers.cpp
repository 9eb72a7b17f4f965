#include "api/workers.h"

#include <utility>

namespace minke::api {

Workers::Workers(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { work(); });
}

Workers::~Workers() { stop(); }

void Workers::post(std::function<void()> task, std::chrono::milliseconds delay) {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    tasks_.emplace(std::chrono::steady_clock::now() + delay, std::move(task));
  }
  changed_.notify_one();
}

void Workers::stop() {
  decltype(tasks_) dropped;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    dropped.swap(tasks_);
  }
  changed_.notify_all();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

void Workers::work() {
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    if (tasks_.empty()) {
      changed_.wait(lock);
    } else if (const auto due = tasks_.begin()->first; due > std::chrono::steady_clock::now()) {
      changed_.wait_until(lock, due);
    } else {
      auto task = tasks_.extract(tasks_.begin());
      // This thread may have been the one that watched the clock for the rest.
      if (!tasks_.empty()) changed_.notify_one();
      lock.unlock();
      task.mapped()();
      task = {};
      lock.lock();
    }
  }
}

}  // namespace minke::api
