#pragma once

#include <cstdint>
#include <string_view>

namespace minke::bench {

struct Peak {
  double operations = 0;  // per second; a multiply-add is two
  std::string_view instructions;
};

// What the hardware can do with some number of threads.
struct MachineLimits {
  int threads = 0;
  double bandwidth = 0;     // bytes read per second
  uint64_t bytes_read = 0;  // the size of the buffer that it was measured on
  Peak int8;
  Peak float32;
  bool has_amx = false;  // whose tiles can pass both peaks, which are those of the vector units
};

// Takes a few seconds and at most half of `available_bytes`. Its loops share no code with the kernels.
MachineLimits measure_machine(int threads, uint64_t available_bytes);

// The bytes per second in the best of some passes over a buffer of this size.
double read_rate(int threads, uint64_t bytes, int runs);

// The bandwidth alone.
double measure_bandwidth(int threads, uint64_t available_bytes);

}  // namespace minke::bench
