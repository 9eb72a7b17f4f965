#include "checkpoint/coding.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/half.h"

namespace minke {

float Coding::level(uint8_t code) const {
  if (levels == Levels::Linear) return static_cast<float>(code - zero);
  if (levels == Levels::Iq4) return kIq4Levels[code % kIq4Levels.size()];
  // Moved into place, the bits are a float16 with the wrong exponent bias, subnormals included.
  return (code & 0x7f) == 0x7f ? NAN : from_f16((code & 0x80) << 8 | (code & 0x7f) << 7) * 256;
}

void CodedRows::reshape(const Coding& new_coding, int new_rows, int new_columns) {
  coding = new_coding;
  rows = new_rows;
  columns = new_columns;
  const size_t count = rows;
  codes.resize(count * columns);
  scales.resize(count * groups());
  offsets.resize(coding.offsets ? scales.size() : 0);
  block_scales.resize(count * blocks());
  block_offsets.resize(coding.offsets ? block_scales.size() : 0);
}

int CodedRows::groups() const { return divide_up(columns, coding.group); }

int CodedRows::blocks() const { return coding.has_blocks() ? divide_up(columns, Coding::kBlock) : 0; }

float CodedRows::scale(int row, int group) const {
  const float factor = coding.has_blocks() ? block_scales[row * blocks() + group * coding.group / Coding::kBlock] : 1;
  return factor * scales[row * groups() + group];
}

float CodedRows::offset(int row, int group) const {
  if (!coding.offsets) return 0;
  const float factor = coding.has_blocks() ? block_offsets[row * blocks() + group * coding.group / Coding::kBlock] : 1;
  return factor * offsets[row * groups() + group];
}

void CodedRows::dequantise(std::span<float> out) const {
  std::array<float, 256> levels{};
  for (int code = 0; code < 1 << coding.bits; ++code) levels[code] = coding.level(code);
  size_t i = 0;
  for (int row = 0; row < rows; ++row) {
    for (int group = 0; group < groups(); ++group) {
      const float factor = scale(row, group);
      const float addend = offset(row, group);
      const size_t end = i + std::min(coding.group, columns - group * coding.group);
      for (; i < end; ++i) out[i] = factor * levels[codes[i]] + addend;
    }
  }
}

}  // namespace minke
