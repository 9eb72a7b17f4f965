#include "cli/signals.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <stacktrace>

#include <fmt/format.h>
#include <unistd.h>

#include "base/activity.h"
#include "cli/console.h"

namespace minke {
namespace {

std::atomic<int> stop_signal_count = 0;

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
}

// Allocates nothing, since the heap may be what is broken.
template <class... Args>
void write_unbuffered(fmt::format_string<Args...> text, Args&&... args) {
  std::array<char, 512> line{};
  const char* end = fmt::format_to_n(line.data(), line.size(), text, std::forward<Args>(args)...).out;
  std::ignore = write(STDERR_FILENO, line.data(), end - line.data());
}

void report_fatal_signal(int number) {
  static std::atomic<pid_t> reporter = 0;
  // The compute threads tend to meet the same fault together, and the first speaks for all.
  if (pid_t first = 0; reporter.compare_exchange_strong(first, gettid())) {
    // Naming the frames is not safe in a handler. The alarm ends the process if that hangs.
    constexpr unsigned kPatienceSeconds = 10;
    alarm(kPatienceSeconds);
    const Activity now = current_activity();
    write_unbuffered("error: minke got fatal signal {} (SIG{}) while {}", number, sigabbrev_np(number), now.stage);
    if (now.op != nullptr) write_unbuffered(", in op {} ({})", now.op_index, now.op);
    write_unbuffered(".\n");
    constexpr int kMostFrames = 32;
    for (const std::stacktrace_entry& frame : std::stacktrace::current(1, kMostFrames)) {
      write_unbuffered("  at {:#x} {:.200}\n", frame.native_handle(), frame.description());
    }
  } else if (first != gettid()) {
    pause();
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void explain_fatal_signals() {
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) std::signal(number, report_fatal_signal);
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
}

void exit_on_stop_signals() {
  handle_stop_signals([](int) { std::_Exit(kExitFine); });
}

void count_stop_signals() {
  handle_stop_signals([](int) { ++stop_signal_count; });
}

int stop_signals() { return stop_signal_count; }

}  // namespace minke
