#include "backends/cpu/heads.h"

#include <algorithm>

namespace minke::cpu {

void rotate(const Machine& machine, const Rotation& rotation, int row, float* head) {
  const int pairs = rotation.angles.width / 2;
  const float* cosines = machine.at(rotation.angles, row).data();
  const float* sines = cosines + pairs;
  const auto turn = [&](int pair, float& a, float& b) {
    const float turned = a * cosines[pair] - b * sines[pair];
    b = b * cosines[pair] + a * sines[pair];
    a = turned;
  };
  if (rotation.pairing == Pairing::Interleaved) {
    for (int i = 0; i < pairs; ++i) turn(i, head[2 * i], head[2 * i + 1]);
  } else {
    for (int i = 0; i < pairs; ++i) turn(i, head[i], head[pairs + i]);
  }
}

void normalise(const Machine& machine, const std::optional<RmsNorm>& norm, std::span<const float> in, float* out) {
  if (norm) return machine.normalise(*norm, in, out);
  std::ranges::copy(in, out);
}

void encode_entry(const Machine& machine, const EntryShape& shape, const float* key, const float* value,
                  std::byte* entry) {
  machine.kernels.attention->encode(shape.key, key, entry);
  if (shape.value.width > 0) machine.kernels.attention->encode(shape.value, value, entry + shape.key.bytes());
}

CacheView::CacheView(const Machine& machine, CacheId cache)
    : machine_(machine),
      cache_(cache),
      shape_(EntryShape::of(machine.program.caches[cache], machine.program.cache_type)),
      entry_bytes_(shape_.bytes()) {}

std::span<const std::byte* const> CacheView::list(const SequenceRun& run, int head, int first, int end,
                                                  List& list) const {
  const int count = std::min<int>(end - first, list.size());
  for (int page = 0; page < count; page += kPageTokens) {
    const std::byte* start = entry(run, first + page, head);
    for (int i = 0; i < kPageTokens; ++i) list[page + i] = start + i * entry_bytes_;
  }
  return std::span(list).first(count);
}

}  // namespace minke::cpu
