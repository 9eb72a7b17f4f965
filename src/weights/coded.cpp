#include "weights/coded.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/half.h"

namespace minke::coded {
namespace {

using enum Coding::Scales;

template <class T>
void put(std::byte* list, int index, T value) {
  std::memcpy(list + index * sizeof(T), &value, sizeof(T));
}

template <class T>
T get(const void* list, int index) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(list) + index * sizeof(T), sizeof(T));
  return value;
}

// Takes `Bits` bits of each code, from bit `shift` up.
template <int Bits>
void pack_plane(std::byte* plane, int lane, std::span<const uint8_t> codes, int shift) {
  constexpr int kShared = 8 / Bits;
  constexpr uint32_t kMask = ((1U << Bits) - 1) * 0x01010101U;
  for (int line = 0, lines = static_cast<int>(codes.size()) / 4 / kShared; line < lines; ++line) {
    uint32_t word = 0;
    for (int i = 0; i < kShared; ++i)
      word |= (get<uint32_t>(codes.data(), line * kShared + i) >> shift & kMask) << i * Bits;
    put(plane, line * kPanelRows + lane, word);
  }
}

void pack_plane(std::byte* plane, int bits, int lane, std::span<const uint8_t> codes, int shift) {
  if (bits == 1) pack_plane<1>(plane, lane, codes, shift);
  if (bits == 2) pack_plane<2>(plane, lane, codes, shift);
  if (bits == 4) pack_plane<4>(plane, lane, codes, shift);
  if (bits == 8) pack_plane<8>(plane, lane, codes, shift);
}

void pack_list(std::byte* list, Coding::Scales type, int lane, std::span<const float> values) {
  const auto put_each = [&](auto narrow) {
    for (int group = 0; group < std::ssize(values); ++group)
      put(list, group * kPanelRows + lane, narrow(values[group]));
  };
  if (type == F32) return put_each([](float value) { return value; });
  if (type == F16) return put_each([](float value) { return to_f16(value); });
  if (type == BF16) return put_each([](float value) { return to_bf16(value); });
  put_each([](float value) { return static_cast<uint8_t>(static_cast<int>(value)); });
}

int bits_in_plane(const std::byte* plane, int bits, int lane, int input) {
  const int place = input / 4 * bits;
  return get<uint8_t>(plane, place / 8 * kLineBytes + lane * 4 + input % 4) >> place % 8 & ((1 << bits) - 1);
}

bool holds_fp8_nan(std::span<const uint8_t> codes) {
  uint8_t largest = 0;
  for (const uint8_t code : codes) largest = std::max<uint8_t>(largest, code & 0x7f);
  return largest == 0x7f;
}

}  // namespace

std::optional<Coding> packed_form(Coding stored, int columns) {
  stored.group = stored.group >= columns ? kBlockInputs : std::gcd(stored.group, kBlockInputs);
  if (stored.group < kBlockInputs / kMostGroups ||
      (stored.levels == Coding::Levels::E4m3 && (stored.offsets || stored.has_blocks())))
    return {};
  return stored;
}

void Panels::pack(std::byte* panel, int lane, const CodedRows& rows, int row) const {
  auto codes = std::span(rows.codes).subspan(size_t{1} * row * rows.columns, rows.columns);
  for (int first = 0; first < inputs_; first += kBlockInputs, panel += block_.bytes()) {
    std::array<uint8_t, kBlockInputs> padded;
    const size_t count = std::min(codes.size(), padded.size());
    std::fill(std::copy_n(codes.begin(), count, padded.begin()), padded.end(), 0);
    codes = codes.subspan(count);

    pack_scales(panel, lane, rows, row, first);
    pack_codes(panel + block_.codes, lane, std::span(padded).first(std::min(kBlockInputs, inputs_ - first)));
    // Kernels read this code as a number, so a scale carries it instead. All bits set are NaN in every float type.
    if (coding_.levels == Coding::Levels::E4m3 && holds_fp8_nan(padded)) {
      const int size = block_.group_bytes / kPanelRows;
      std::fill_n(panel + block_.scales + lane * size, size, std::byte{0xff});
    }
  }
}

void Panels::pack_scales(std::byte* block, int lane, const CodedRows& rows, int row, int first_input) const {
  if (coding_.has_blocks()) {
    const auto factor = [&](const std::vector<float>& list) {
      return to_f16(first_input < rows.columns ? list[row * rows.blocks() + first_input / kBlockInputs] : 0);
    };
    put(block, lane, factor(rows.block_scales));
    if (coding_.offsets) put(block + Block::kFactorBytes, lane, factor(rows.block_offsets));
  }
  // The file's groups are as long as these or longer.
  std::array<float, kMostGroups> scales{};
  std::array<float, kMostGroups> offsets{};
  const int groups = kBlockInputs / coding_.group;
  const int end = std::min(rows.columns, first_input + kBlockInputs);
  size_t from = size_t{1} * row * rows.groups() + first_input / rows.coding.group;
  int left = rows.coding.group - first_input % rows.coding.group;
  for (int input = first_input, group = 0; input < end; input += coding_.group, ++group) {
    scales[group] = rows.scales[from];
    if (coding_.offsets) offsets[group] = rows.offsets[from];
    if (coding_.scales == Nibbles) scales[group] += 16 * offsets[group];
    left -= coding_.group;
    if (left > 0) continue;
    left = rows.coding.group;
    ++from;
  }
  pack_list(block + block_.scales, coding_.scales, lane, std::span(scales).first(groups));
  if (block_.offsets != block_.scales)
    pack_list(block + block_.offsets, coding_.scales, lane, std::span(offsets).first(groups));
}

void Panels::pack_codes(std::byte* planes, int lane, std::span<const uint8_t> codes) const {
  const int inputs = static_cast<int>(codes.size());
  if (coding_.levels == Coding::Levels::E4m3) {
    for (int pair = 0; pair < inputs / 2; ++pair)
      put(planes, pair * kPanelRows + lane, get<uint16_t>(codes.data(), pair));
    return;
  }
  const int low = low_bits(coding_.bits);
  pack_plane(planes, low, lane, codes, 0);
  pack_plane(planes + Block::plane_bytes(low, inputs), coding_.bits - low, lane, codes, low);
}

void Panels::unpack(const std::byte* panel, int lane, std::span<float> out) const {
  for (int first = 0; first < inputs_; first += kBlockInputs, panel += block_.bytes()) {
    const int inputs = std::min(kBlockInputs, inputs_ - first);
    for (int input = 0, group = 0; input < inputs; ++group) {
      const float scale = scale_at(panel, lane, group, /*offset=*/false);
      const float offset = coding_.offsets ? scale_at(panel, lane, group, /*offset=*/true) : 0;
      for (const int end = std::min(inputs, input + coding_.group); input < end; ++input) {
        out[first + input] = scale * coding_.level(code_at(panel + block_.codes, inputs, lane, input)) + offset;
      }
    }
  }
}

uint8_t Panels::code_at(const std::byte* planes, int inputs, int lane, int input) const {
  if (coding_.levels == Coding::Levels::E4m3)
    return get<uint8_t>(planes, (input / 2 * kPanelRows + lane) * 2 + input % 2);
  const int low = low_bits(coding_.bits);
  const int high = coding_.bits - low;
  const int code = bits_in_plane(planes, low, lane, input);
  return high == 0 ? code : code | bits_in_plane(planes + Block::plane_bytes(low, inputs), high, lane, input) << low;
}

float Panels::scale_at(const std::byte* block, int lane, int group, bool offset) const {
  const std::byte* list = block + (offset ? block_.offsets : block_.scales);
  const int index = group * kPanelRows + lane;
  if (coding_.scales == F32) return get<float>(list, index);
  if (coding_.scales == F16) return from_f16(get<uint16_t>(list, index));
  if (coding_.scales == BF16) return from_bf16(get<uint16_t>(list, index));
  const int whole =
      coding_.scales == Bytes ? get<int8_t>(list, index) : get<uint8_t>(list, index) >> (offset ? 4 : 0) & 15;
  return from_f16(get<uint16_t>(block + (offset ? Block::kFactorBytes : 0), lane)) * static_cast<float>(whole);
}

}  // namespace minke::coded
