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

bool is_valid(uint64_t ticket) { return static_cast<uint32_t>(ticket) < ticket >> 32; }

}  // namespace

ThreadPool::ThreadPool(std::span<const Team> teams) : tickets_(teams.size()) {
  for (int team = 0; team < std::ssize(teams); ++team) {
    for (int member = team == 0 ? 1 : 0; member < teams[team].threads; ++member) {
      workers_.emplace_back([this, team, thread = static_cast<int>(workers_.size()) + 1, node = teams[team].node] {
        if (node) run_this_thread_on(*node);
        serve(team, thread);
      });
    }
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++phase_;
  phase_.notify_all();
}

void ThreadPool::run_phase(int tasks) {
  finished_.store(0, std::memory_order_relaxed);
  for (size_t team = 0; team < tickets_.size(); ++team) {
    tickets_[team].word.store(static_cast<uint64_t>(tasks) << 32 | team, std::memory_order_release);
  }
  ++phase_;
  phase_.notify_all();
  work(0, 0);
  while (!spin_until([&] { return finished_.load(std::memory_order_acquire) == tasks; })) {
  }
}

void ThreadPool::work(int team, int thread) {
  int done = 0;
  for (size_t turn = 0; turn < tickets_.size(); ++turn) {
    std::atomic<uint64_t>& tickets = tickets_[(team + turn) % tickets_.size()].word;
    // Looking before claiming keeps another team's counter in its own node's cache.
    while (is_valid(tickets.load(std::memory_order_relaxed))) {
      const uint64_t ticket = tickets.fetch_add(tickets_.size(), std::memory_order_acquire);
      if (!is_valid(ticket)) break;
      call_(body_, static_cast<int>(static_cast<uint32_t>(ticket)), thread);
      ++done;
    }
  }
  if (done > 0) finished_.fetch_add(done, std::memory_order_release);
}

void ThreadPool::serve(int team, int thread) {
  for (uint32_t seen = 0; !stopping_;) {
    if (!spin_until([&] { return phase_.load(std::memory_order_relaxed) != seen; })) phase_.wait(seen);
    seen = phase_;
    work(team, thread);
  }
}

}  // namespace minke::cpu
