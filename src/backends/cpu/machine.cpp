#include "backends/cpu/machine.h"

#include "backends/cpu/kernels/attention.h"
#include "program/arena.h"

namespace minke::cpu {
namespace {

size_t head_bytes_of(const Program& program, const Cache& cache) {
  return kPageTokens * EntryShape::of(cache, program.cache_type).bytes();
}

}  // namespace

int Setup::threads() const {
  int total = 0;
  for (const Team& team : teams) total += team.threads;
  return total;
}

Machine::Machine(const Program& program, const StepLimits& limits, const Setup& setup, ThreadPool* pool, Carver& memory)
    : program(program),
      limits(limits),
      kernels(setup.kernels),
      threads(setup.threads()),
      deterministic(setup.deterministic),
      weights(program, static_cast<int>(setup.teams.size()), memory),
      pool_(pool),
      table_(limits) {
  const auto stride = [](const Buffer& buffer) { return round_up<size_t>(buffer.width, kCacheLine / sizeof(float)); };
  std::vector<size_t> sizes(program.buffers.size());
  std::ranges::transform(program.buffers, sizes.begin(),
                         [&](const Buffer& buffer) { return stride(buffer) * limits.tokens; });
  const Arena arena = lay_out_arena(program, sizes);
  auto* first = memory.take<float>(arena.size);
  for (size_t i = 0; i < sizes.size(); ++i) {
    buffers_.push_back({first != nullptr ? first + arena.offsets[i] : nullptr, stride(program.buffers[i])});
  }

  for (const Cache& cache : program.caches) {
    const size_t bytes = head_bytes_of(program, cache);
    caches_.push_back({memory.take<std::byte>(bytes * cache.heads * limits.pages), bytes});
  }
}

size_t Machine::page_bytes(const Program& program) {
  size_t bytes = 0;
  for (const Cache& cache : program.caches) bytes += head_bytes_of(program, cache) * cache.heads;
  return bytes;
}

void Machine::begin(Step& step) {
  table_.fill(step, program.vocabulary);
  step_ = &step;
}

}  // namespace minke::cpu
