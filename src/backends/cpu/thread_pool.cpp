#include "backends/cpu/thread_pool.h"

#include <chrono>

#include <hwy/cache_control.h>

namespace minke::cpu {
namespace {

// Long enough to bridge the gap between two steps.
constexpr std::chrono::microseconds kSpinTime{500};

// Returns whether `ready` came true in time. Yielding now and then lets a thread that shares this core finish.
bool spin_until(auto ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < 256; ++spin) {
      if (ready()) return true;
      hwy::Pause();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++phase_;
  phase_.notify_all();
}

void ThreadPool::run_phase(int tasks) {
  finished_.store(0, std::memory_order_relaxed);
  tickets_.store(static_cast<uint64_t>(tasks) << 32, std::memory_order_release);
  ++phase_;
  phase_.notify_all();
  work(0);
  while (!spin_until([&] { return finished_.load(std::memory_order_acquire) == tasks; })) {
  }
}

void ThreadPool::work(int thread) {
  int done = 0;
  for (;; ++done) {
    const uint64_t ticket = tickets_.fetch_add(1, std::memory_order_acquire);
    const auto task = static_cast<uint32_t>(ticket);
    if (task >= ticket >> 32) break;
    call_(body_, static_cast<int>(task), thread);
  }
  if (done > 0) finished_.fetch_add(done, std::memory_order_release);
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0; !stopping_;) {
    if (!spin_until([&] { return phase_.load(std::memory_order_relaxed) != seen; })) phase_.wait(seen);
    seen = phase_;
    work(thread);
  }
}

}  // namespace minke::cpu
