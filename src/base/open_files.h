#pragma once

#include <sys/resource.h>

namespace minke {

// The usual soft limit of 1024 descriptors is too low for a server's connections, and for a large model's shards.
inline void raise_open_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace minke
