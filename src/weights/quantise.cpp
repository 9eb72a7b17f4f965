#include "weights/quantise.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/half.h"

namespace minke {
namespace {

using enum Coding::Scales;

// Adding 1.5 * 2^23 rounds to a whole number, in a form that vectorises on any CPU. NaN becomes `least`.
float nearest_within(float value, float least, float most) {
  const float low = value > least ? value : least;
  return (low < most ? low : most) + 0x1.8p23F - 0x1.8p23F;
}

float inverse_of(float scale) { return scale != 0 ? 1 / scale : 0; }

// number = scale * level + offset
struct Line {
  float scale = 0;
  float offset = 0;
};

// The line through the extremes clips nothing, which is wasteful at few bits. So this codes the numbers by some lines
// near that one, fits a line to each set of codes by least squares, and keeps the best.
Line fit_with_offset(std::span<const float> numbers, float top) {
  constexpr int kTries = 8;
  const auto [least, most] = std::ranges::minmax(numbers);
  const auto count = static_cast<float>(numbers.size());
  const float middle = (least + most) / 2;
  std::array<float, kTries> inverse{};
  for (int t = 0; t < kTries; ++t) inverse[t] = inverse_of(most - least) * (top - 0.8F + 0.3F * static_cast<float>(t));

  std::array<float, kTries> codes{};
  std::array<float, kTries> squares{};
  std::array<float, kTries> products{};
  float total = 0;
  for (const float number : numbers) {
    total += number;
    for (int t = 0; t < kTries; ++t) {
      const float code = nearest_within((number - middle) * inverse[t] + top / 2, 0, top);
      codes[t] += code;
      squares[t] += code * code;
      products[t] += code * number;
    }
  }
  // Blocks hold offsets of one sign.
  Line best{(std::max(most, 0.0F) - std::min(least, 0.0F)) / top, std::min(least, 0.0F)};
  float most_explained = 0;
  for (int t = 0; t < kTries; ++t) {
    const float covariance = products[t] - codes[t] * total / count;
    const float scale = covariance * inverse_of(squares[t] - codes[t] * codes[t] / count);
    const float offset = (total - scale * codes[t]) / count;
    if (offset > 0 || scale * covariance <= most_explained) continue;
    most_explained = scale * covariance;
    best = {scale, offset};
  }
  return best;
}

Line fit(const Coding& coding, std::span<const float> numbers) {
  if (!std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) return {NAN};
  const int last = (1 << coding.bits) - 1;
  if (coding.offsets) return fit_with_offset(numbers, static_cast<float>(last));
  const auto [least, most] = std::ranges::minmax(numbers);
  return {std::max(-least, most) / coding.level(coding.levels == Coding::Levels::E4m3 ? 0x7e : last)};
}

// Turns the values into whole multiples of a float16, which it returns.
float factor_out(std::span<float> values, float top) {
  float extreme = 0;
  for (const float value : values)
    extreme = std::isnan(extreme) || std::abs(value) <= std::abs(extreme) ? extreme : value;
  // Float16 is coarse near zero, and a factor that is too small would clip.
  const uint16_t bits = to_f16(extreme / top);
  const float factor = from_f16(bits + (std::abs(from_f16(bits)) < std::abs(extreme / top) ? 1 : 0));
  for (float& value : values) value = nearest_within(value * inverse_of(factor), 0, top);
  return factor;
}

// Leaves what the coding can hold of one row's scales or offsets.
void round_scales(const Coding& coding, std::span<float> values, float* factors) {
  const size_t per_block = Coding::kBlock / coding.group;
  for (size_t i = 0; i < values.size(); ++i) {
    if (coding.scales == F16) values[i] = from_f16(to_f16(values[i]));
    if (coding.scales == BF16) values[i] = from_bf16(to_bf16(values[i]));
    if (coding.has_blocks() && i % per_block == 0) {
      *factors++ =
          factor_out(values.subspan(i, std::min(per_block, values.size() - i)), coding.scales == Bytes ? 127 : 15);
    }
  }
}

uint8_t nearest_fp8(float value) {
  // Scaled so, it is a float32 with the same exponent and mantissa bits, subnormals included.
  const auto bits = std::bit_cast<uint32_t>(std::abs(value) * 0x1p-120F);
  return (std::signbit(value) ? 0x80 : 0) | std::min((bits + (1 << 19)) >> 20, 0x7eU);
}

uint8_t nearest_iq4(float value) {
  int code = 0;
  for (size_t i = 1; i < kIq4Levels.size(); ++i)
    code += 2 * value > static_cast<float>(kIq4Levels[i - 1] + kIq4Levels[i]) ? 1 : 0;
  return code;
}

void encode(const Coding& coding, std::span<const float> numbers, Line line, uint8_t* codes) {
  const auto each = [&, inverse = inverse_of(line.scale)](auto nearest) {
    std::ranges::transform(numbers, codes, [=](float number) { return nearest((number - line.offset) * inverse); });
  };
  if (coding.levels == Coding::Levels::E4m3) return each([](float level) { return nearest_fp8(level); });
  if (coding.levels == Coding::Levels::Iq4) return each([](float level) { return nearest_iq4(level); });
  each([zero = static_cast<float>(coding.zero), top = static_cast<float>((1 << coding.bits) - 1)](float level) {
    return static_cast<uint8_t>(nearest_within(level + zero, 0, top));
  });
}

}  // namespace

void quantise(std::span<const float> numbers, CodedRows& out, int row) {
  const Coding& coding = out.coding;
  const size_t groups = out.groups();
  const auto group_of = [&](size_t group) {
    const auto rest = numbers.subspan(group * coding.group);
    return rest.first(std::min<size_t>(coding.group, rest.size()));
  };
  for (size_t group = 0; group < groups; ++group) {
    const Line line = fit(coding, group_of(group));
    out.scales[row * groups + group] = line.scale;
    if (coding.offsets) out.offsets[row * groups + group] = line.offset + line.scale * static_cast<float>(coding.zero);
  }
  const size_t first_block = size_t{1} * row * out.blocks();
  round_scales(coding, std::span(out.scales).subspan(row * groups, groups), out.block_scales.data() + first_block);
  if (coding.offsets) {
    round_scales(coding, std::span(out.offsets).subspan(row * groups, groups), out.block_offsets.data() + first_block);
  }
  for (int group = 0; group < out.groups(); ++group) {
    encode(coding, group_of(group), {out.scale(row, group), out.offset(row, group)},
           &out.codes[row * numbers.size() + group * coding.group]);
  }
}

}  // namespace minke
