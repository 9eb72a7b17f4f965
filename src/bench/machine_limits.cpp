#include "bench/machine_limits.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "backends/cpu/memory.h"
#include "base/bytes.h"

namespace minke::bench {
namespace {

// The best of a few runs of work(thread), which returns how much it did.
double best_rate(int threads, int runs, auto work) {
  double best = 0;
  for (int run = 0; run < runs; ++run) {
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

using Vector128 [[gnu::vector_size(16)]] = float;
using Vector256 [[gnu::vector_size(32)]] = float;
using Vector512 [[gnu::vector_size(64)]] = float;

constexpr int kChains = 12;
constexpr int kRounds = 10'000'000;

// Defines a function that runs `instructions` on registers alone, in enough independent chains to hide their latency,
// and returns how many operations that was. %0 is the sum, %1 a temporary and %2 the operand. It is a macro because
// neither a target nor assembly text can be a template's argument.
#define MINKE_PEAK_LOOP(name, features, Vector, Element, instructions)                      \
  [[gnu::target(features)]] double name() {                                                 \
    Vector sums[kChains] = {};                                                              \
    const Vector operand = {};                                                              \
    for (int round = 0; round < kRounds; ++round) {                                         \
      _Pragma("GCC unroll 12") for (int chain = 0; chain < kChains; ++chain) {              \
        Vector temporary;                                                                   \
        asm volatile("" instructions : "+x"(sums[chain]), "=&x"(temporary) : "x"(operand)); \
      }                                                                                     \
    }                                                                                       \
    return 2.0 * sizeof(Vector) / sizeof(Element) * kChains * kRounds;                      \
  }

// Without VNNI these two overflow 16 bits unless the sums are widened often, so an exact product stays well below them.
#define MINKE_BYTE_PAIRS "vpmaddubsw %2, %2, %1; vpaddw %1, %0, %0"

MINKE_PEAK_LOOP(int8_avx512_vnni, "avx512f", Vector512, int8_t, "vpdpbusd %2, %2, %0")
MINKE_PEAK_LOOP(int8_avx512, "avx512f", Vector512, int8_t, MINKE_BYTE_PAIRS)
MINKE_PEAK_LOOP(int8_avx_vnni, "avx2", Vector256, int8_t, "%{vex%} vpdpbusd %2, %2, %0")
MINKE_PEAK_LOOP(int8_avx2, "avx2", Vector256, int8_t, MINKE_BYTE_PAIRS)
MINKE_PEAK_LOOP(int8_sse2, "sse2", Vector128, int16_t, "movdqa %2, %1; pmaddwd %2, %1; paddd %1, %0")
MINKE_PEAK_LOOP(float_avx512, "avx512f", Vector512, float, "vfmadd231ps %2, %2, %0")
MINKE_PEAK_LOOP(float_fma, "fma", Vector256, float, "vfmadd231ps %2, %2, %0")
MINKE_PEAK_LOOP(float_sse2, "sse2", Vector128, float, "movaps %2, %1; mulps %2, %1; addps %1, %0")

Peak measure_peak(int threads, double (*loop)(), std::string_view instructions) {
  return {best_rate(threads, 5, [&](int) { return loop(); }), instructions};
}

Peak measure_int8_peak(int threads) {
  if (__builtin_cpu_supports("avx512vnni")) return measure_peak(threads, int8_avx512_vnni, "AVX-512 VNNI");
  if (__builtin_cpu_supports("avxvnni")) return measure_peak(threads, int8_avx_vnni, "AVX-VNNI");
  if (__builtin_cpu_supports("avx512bw")) return measure_peak(threads, int8_avx512, "AVX-512");
  if (__builtin_cpu_supports("avx2")) return measure_peak(threads, int8_avx2, "AVX2");
  return measure_peak(threads, int8_sse2, "SSE2");
}

Peak measure_float_peak(int threads) {
  if (__builtin_cpu_supports("avx512f")) return measure_peak(threads, float_avx512, "AVX-512");
  if (__builtin_cpu_supports("fma")) return measure_peak(threads, float_fma, "FMA");
  return measure_peak(threads, float_sse2, "SSE2");
}

// Far more than the caches hold, which grow with the cores.
uint64_t buffer_bytes(int threads, uint64_t available_bytes) {
  return std::min(std::max(2 * kGiB, threads * (64 * kMiB)), available_bytes / 2);
}

}  // namespace

// Eight prefetched streams per thread, in huge pages.
double read_rate(int threads, uint64_t bytes, int runs) {
  constexpr size_t kStreams = 8;
  constexpr size_t kLine = cpu::kCacheLine;
  // An odd number of lines, so that the streams fall in different sets of the caches.
  const size_t stream_bytes = (bytes / threads / kStreams / kLine | 1) * kLine;
  const size_t thread_bytes = kStreams * stream_bytes;
  const cpu::Mapping memory(thread_bytes * threads);
  {
    // A page lands on the node that first writes to it, so one thread must not write them all.
    std::vector<std::jthread> writers(threads);
    for (int thread = 0; thread < threads; ++thread) {
      writers[thread] = std::jthread([&, thread] {
        std::ranges::fill(memory.bytes().subspan(thread * thread_bytes, thread_bytes), std::byte{1});
      });
    }
  }

  return best_rate(threads, runs, [&](int thread) {
    const std::byte* first = &memory.bytes()[thread * thread_bytes];
    for (size_t offset = 0; offset < stream_bytes; offset += kLine) {
      for (size_t stream = 0; stream < kStreams; ++stream) {
        const std::byte* line = first + stream * stream_bytes + offset;
        __builtin_prefetch(line + 8 * kLine);
        asm volatile("" ::"r"(*line));
      }
    }
    return static_cast<double>(thread_bytes);
  });
}

double measure_bandwidth(int threads, uint64_t available_bytes) {
  // Other tenants of a host take bandwidth for tenths of a second at a time, so this needs many tries.
  return read_rate(threads, buffer_bytes(threads, available_bytes), 20);
}

MachineLimits measure_machine(int threads, uint64_t available_bytes) {
  return {.threads = threads,
          .bandwidth = measure_bandwidth(threads, available_bytes),
          .bytes_read = buffer_bytes(threads, available_bytes),
          .int8 = measure_int8_peak(threads),
          .float32 = measure_float_peak(threads),
          .has_amx = __builtin_cpu_supports("amx-int8") != 0};
}

}  // namespace minke::bench
