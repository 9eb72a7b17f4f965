#pragma once

#include <cstddef>
#include <span>

#include "backends/cpu/thread_pool.h"
#include "base/arithmetic.h"

namespace minke::cpu {

inline constexpr size_t kCacheLine = 64;

// Zeroed memory, in huge pages where the system allows.
class Mapping {
 public:
  explicit Mapping(size_t bytes);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

// Touches every page of memory that holds nothing yet, so that no request waits for one or is killed for one.
void make_resident(std::span<std::byte> bytes, ThreadPool& pool);

template <class T>
struct PerThread {
  T* first = nullptr;
  size_t stride = 0;

  T* operator[](int thread) const { return first + thread * stride; }
};

// Hands out consecutive pieces of memory. Without any memory it only adds up their sizes, so the code that sets a
// program up is also the code that measures it.
class Carver {
 public:
  explicit Carver(std::byte* memory) : memory_(memory) {}

  template <class T>
  T* take(size_t count) {
    T* piece = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + used_) : nullptr;
    used_ += round_up(count * sizeof(T), kCacheLine);
    return piece;
  }

  template <class T>
  PerThread<T> take_per_thread(int threads, size_t count) {
    const size_t stride = round_up(count, kCacheLine);
    return {take<T>(threads * stride), stride};
  }

  size_t used() const { return used_; }

 private:
  std::byte* memory_;
  size_t used_ = 0;
};

}  // namespace minke::cpu
