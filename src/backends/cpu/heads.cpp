#include "backends/cpu/heads.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"

namespace minke::cpu {
namespace {

// Stores numbers[i] as element place(layout, i).
void write_elements(Layout layout, std::span<const float> numbers, std::byte* to, auto place) {
  if (layout == Layout::F32) {
    for (size_t i = 0; i < numbers.size(); ++i) reinterpret_cast<float*>(to)[place(Layout::F32, i)] = numbers[i];
  } else {
    for (size_t i = 0; i < numbers.size(); ++i) {
      reinterpret_cast<uint16_t*>(to)[place(Layout::BF16, i)] = to_bf16(numbers[i]);
    }
  }
}

}  // namespace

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

void finish_query(const Machine& machine, std::span<float> query, int width, float scale) {
  std::ranges::fill(query.subspan(width), 0.0F);
  machine.kernels.blend(query, scale, query.data(), 0);
}

Slot::Slot(const Machine& machine, CacheId cache, const SequenceRun& run, int position, int head)
    : Slot(machine.page_shape(cache), machine.page(cache, run.pages[position / kPageTokens], head),
           position % kPageTokens) {}

std::byte* Slot::value_bytes() const {
  return page_ + shape_.values_offset() + index_ * shape_.value_stride() * element_bytes(shape_.layout);
}

void Slot::write_key(std::span<const float> key, size_t first) const {
  write_elements(shape_.layout, key, page_,
                 [&](Layout layout, size_t i) { return panel_index(layout, index_, first + i); });
}

void Slot::write_value(std::span<const float> value, size_t first) const {
  write_elements(shape_.layout, value, value_bytes(), [first](Layout, size_t i) { return first + i; });
}

void Slot::read_value(std::span<float> value) const {
  if (shape_.layout == Layout::F32) {
    std::copy_n(reinterpret_cast<const float*>(value_bytes()), value.size(), value.begin());
  } else {
    const std::span stored(reinterpret_cast<const uint16_t*>(value_bytes()), value.size());
    std::ranges::transform(stored, value.begin(), [](uint16_t bits) { return from_bf16(bits); });
  }
}

void merge_softmax(const Machine& machine, SoftmaxState& state, std::span<float> mixed, const SoftmaxState& added_state,
                   const float* added) {
  const float peak = std::max(state.peak, added_state.peak);
  const float kept_factor = std::exp(state.peak - peak);
  const float added_factor = std::exp(added_state.peak - peak);
  state = {peak, state.total * kept_factor + added_state.total * added_factor};
  machine.kernels.blend(mixed, kept_factor, added, added_factor);
}

void finish_softmax(const Machine& machine, const SoftmaxState& state, std::span<float> mixed) {
  machine.kernels.blend(mixed, 1 / state.total, mixed.data(), 0);
}

}  // namespace minke::cpu
