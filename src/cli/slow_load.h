#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace minke {

// Finds out why loading is slow, if that is the fault of storage or of swapping. One thread makes and uses it, and
// takes part in the loading.
class SlowLoad {
 public:
  SlowLoad();

  // A warning, for each cause at most once. It is cheap enough to ask at every piece of progress.
  std::optional<std::string> warning(uint64_t done, uint64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<std::string> blame_storage(uint64_t done, uint64_t total);

  Clock::time_point start_ = Clock::now();
  Clock::time_point looked_ = start_;
  std::optional<double> runnable_at_start_;
  bool blamed_storage_ = false;
  bool blamed_swap_ = false;
};

}  // namespace minke
