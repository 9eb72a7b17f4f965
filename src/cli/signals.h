#pragma once

namespace minke {

// A crash prints its stage, its op and a backtrace before it ends the process. A write that meets a closed pipe or a
// limit on file sizes fails, and raises no signal.
void explain_fatal_signals();

// Makes SIGTERM and SIGINT end the process at once with status 0. That is safe until requests are served, since a
// download carries on from wherever it stopped.
void exit_on_stop_signals();

// From now on those signals are only counted.
void count_stop_signals();
int stop_signals();

}  // namespace minke
