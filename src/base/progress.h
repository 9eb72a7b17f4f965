#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace minke {

// Such as "42% of 1.2 GiB, 85.0 MiB/s, 8 s left".
std::string describe_progress(uint64_t done, uint64_t total, double bytes_per_second);

// Reports on stderr how a long transfer of bytes is going: a bar on a terminal, and otherwise a log line every few
// seconds. One thread at a time uses it.
class Progress {
 public:
  explicit Progress(std::string label);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // The rate counts from the first call, so that what a resumed transfer starts with does not inflate it.
  void update(uint64_t done, uint64_t total);

  // Takes the bar off the screen until the next update, to make way for a log line.
  void hide();

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  bool on_terminal_;
  bool bar_shown_ = false;
  std::optional<uint64_t> first_done_;
  Clock::time_point start_;
  Clock::time_point last_report_;
};

}  // namespace minke
