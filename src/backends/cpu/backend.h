#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "program/backend.h"

namespace minke {

struct CpuOptions {
  int threads = 1;           // the one that waits for a step is among them
  std::string isa = "auto";  // or portable, avx2, avx512, avx512-vnni
};

// The instruction sets that this CPU can run, best first.
std::vector<std::string_view> usable_cpu_isas();

// A row's results are bit-identical whatever else is in the step and however many threads run it.
// Throws an InputError if this CPU lacks the instruction set.
std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);

}  // namespace minke
