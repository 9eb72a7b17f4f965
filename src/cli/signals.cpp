#include "cli/signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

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

}  // namespace

void exit_on_stop_signals() {
  handle_stop_signals([](int) { std::_Exit(kExitFine); });
}

void count_stop_signals() {
  handle_stop_signals([](int) { ++stop_signal_count; });
}

int stop_signals() { return stop_signal_count; }

}  // namespace minke
