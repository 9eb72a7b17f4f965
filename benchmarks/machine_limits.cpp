#include "benchmarks/machine_limits.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include <immintrin.h>

#include "backends/cpu/memory.h"

namespace minke {
namespace {

// The best of a few runs of work(thread), which returns how much it did.
double best_rate(int threads, auto work) {
  double best = 0;
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> others;
    for (int thread = 1; thread < threads; ++thread) others.emplace_back(work, thread);
    const double amount = work(0);
    others.clear();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, threads * amount / time.count());
  }
  return best;
}

constexpr int kChains = 12;
constexpr int kRounds = 20'000'000;

[[gnu::target("avx2")]] double multiply_avx2() {
  __m256i sums[kChains] = {};
  const __m256i ones = _mm256_set1_epi16(1);
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (__m256i& sum : sums) {
      __m256i product;
      asm volatile("vpmaddubsw %2, %2, %1; vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
                   : "+x"(sum), "=&x"(product)
                   : "x"(ones));
    }
  }
  return 2.0 * sizeof(__m256i) * kChains * kRounds;
}

template <bool Vnni>
[[gnu::target("avx512f,avx512bw,avx512vnni")]] double multiply_avx512() {
  __m512i sums[kChains] = {};
  const __m512i ones = _mm512_set1_epi16(1);
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (__m512i& sum : sums) {
      __m512i product;
      if constexpr (Vnni) {
        asm volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(ones));
      } else {
        asm volatile("vpmaddubsw %2, %2, %1; vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
                     : "+v"(sum), "=&v"(product)
                     : "v"(ones));
      }
    }
  }
  return 2.0 * sizeof(__m512i) * kChains * kRounds;
}

}  // namespace

double measure_bandwidth(int threads) {
  constexpr size_t kStreams = 8;
  constexpr size_t kLine = cpu::kCacheLine;
  // Far more than any cache, and an odd number of lines so that the streams fall in different sets.
  const size_t stream_bytes = ((size_t{2} << 30) / threads / kStreams / kLine | 1) * kLine;
  const cpu::Mapping memory(stream_bytes * kStreams * threads);
  std::ranges::fill(memory.bytes(), std::byte{1});

  return best_rate(threads, [&](int thread) {
    const std::byte* first = &memory.bytes()[thread * kStreams * stream_bytes];
    for (size_t offset = 0; offset < stream_bytes; offset += kLine) {
      for (size_t stream = 0; stream < kStreams; ++stream) {
        const std::byte* line = first + stream * stream_bytes + offset;
        __builtin_prefetch(line + 8 * kLine);
        asm volatile("" ::"r"(*line));
      }
    }
    return static_cast<double>(kStreams * stream_bytes);
  });
}

double measure_int8_peak(int threads) {
  return best_rate(threads, [](int) {
    if (__builtin_cpu_supports("avx512vnni")) return multiply_avx512<true>();
    return __builtin_cpu_supports("avx512bw") ? multiply_avx512<false>() : multiply_avx2();
  });
}

}  // namespace minke
