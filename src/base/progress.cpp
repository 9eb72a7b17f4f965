#include "base/progress.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include <unistd.h>

#include "base/activity.h"
#include "base/bytes.h"
#include "base/log.h"

namespace minke {
namespace {

std::string format_time_left(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  if (seconds < 100 * 60) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

uint64_t parts_done(uint64_t done, uint64_t total, uint64_t parts) {
  return done < total ? done * parts / total : parts;
}

}  // namespace

std::string describe_progress(uint64_t done, uint64_t total, double bytes_per_second) {
  std::string text = fmt::format("{}% of {}", parts_done(done, total, 100), format_bytes(total));
  if (bytes_per_second < 1 || done >= total) return text;
  return fmt::format("{}, {}/s, {} left", text, format_bytes(static_cast<uint64_t>(bytes_per_second)),
                     format_time_left(static_cast<double>(total - done) / bytes_per_second));
}

Progress::Progress(std::string label) : label_(std::move(label)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() { hide(); }

void Progress::update(uint64_t done, uint64_t total) {
  using std::chrono::milliseconds;
  note_transfer(done, total);
  const auto now = Clock::now();
  if (!first_done_ || done < *first_done_) {
    first_done_ = done;
    start_ = last_report_ = now;
  }
  if (now - last_report_ < (on_terminal_ ? milliseconds(100) : milliseconds(3000))) return;
  last_report_ = now;

  const double rate = static_cast<double>(done - *first_done_) / std::chrono::duration<double>(now - start_).count();
  const std::string text = describe_progress(done, total, rate);
  if (!on_terminal_) {
    log::info("{}: {}", label_, text);
    return;
  }
  constexpr uint64_t kBarWidth = 20;
  const std::string bar(parts_done(done, total, kBarWidth), '#');
  std::fputs(fmt::format("\r\x1b[K{} [{:<{}}] {}", label_, bar, kBarWidth, text).c_str(), stderr);
  bar_shown_ = true;
}

void Progress::hide() {
  if (std::exchange(bar_shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace minke
