#include "backends/cpu/memory.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <fmt/format.h>
#include <sys/mman.h>

#include "base/activity.h"

namespace minke::cpu {

Mapping::Mapping(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), fmt::format("The system refused {} MiB", bytes >> 20));
  }
  bytes_ = {static_cast<std::byte*>(memory), bytes};
  // Without huge pages only speed is lost.
  madvise(memory, bytes, MADV_HUGEPAGE);
}

Mapping::~Mapping() { munmap(bytes_.data(), bytes_.size()); }

void make_resident(std::span<std::byte> bytes, ThreadPool& pool) {
  constexpr size_t kPage = 4096;
  constexpr size_t kTaskBytes = 16 << 20;
  pool.run(static_cast<int>(divide_up(bytes.size(), kTaskBytes)), [&](int task, int) {
    const size_t end = std::min(bytes.size(), (task + 1) * kTaskBytes);
    for (size_t offset = task * kTaskBytes; offset < end; offset += kPage) bytes[offset] = {};
    note_progress();
  });
}

}  // namespace minke::cpu
