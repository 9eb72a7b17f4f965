#pragma once

#include <array>

#include "base/random.h"
#include "checkpoint/coding.h"

namespace minke {

// Between them, every bit width, group, table and type of scale.
inline constexpr auto kCodings = [] {
  using enum Coding::Scales;
  return std::array{Coding{.bits = 2, .group = 16, .scales = Nibbles, .offsets = true},
                    Coding{.bits = 3, .zero = 4, .group = 16, .scales = Bytes},
                    Coding{.bits = 4, .group = 32, .scales = Bytes, .offsets = true},
                    Coding{.bits = 4, .zero = 8, .group = 32, .scales = BF16},
                    Coding{.bits = 4, .group = 128, .scales = F32, .offsets = true},
                    Coding{.bits = 4, .levels = Coding::Levels::Iq4, .group = 32, .scales = F16},
                    Coding{.bits = 5, .group = 32, .scales = F16, .offsets = true},
                    Coding{.bits = 6, .zero = 32, .group = 16, .scales = Bytes},
                    Coding{.bits = 8, .zero = 128, .group = 32, .scales = F16},
                    Coding{.bits = 8, .zero = 128, .group = 256, .scales = F32},
                    Coding{.bits = 8, .levels = Coding::Levels::E4m3, .group = 128, .scales = F32}};
}();

// Any code but FP8's NaN, with scales that the coding holds exactly.
inline CodedRows random_codes(const Coding& coding, int rows, int columns) {
  CodedRows out;
  out.reshape(coding, rows, columns);
  uint64_t index = 0;
  const auto below = [&](int limit) { return static_cast<int>(random_bits(7, index++) % limit); };
  for (uint8_t& code : out.codes) {
    code = below(1 << coding.bits);
    if (coding.levels == Coding::Levels::E4m3 && (code & 0x7f) == 0x7f) --code;
  }
  const bool nibbles = coding.scales == Coding::Scales::Nibbles;
  const float unit = coding.has_blocks() ? 1 : 0x1p-10F;
  for (float& scale : out.scales) scale = unit * static_cast<float>(nibbles ? below(16) : below(256) - 128);
  for (float& offset : out.offsets) offset = unit * static_cast<float>(below(nibbles ? 16 : 128));
  for (auto* factors : {&out.block_scales, &out.block_offsets}) {
    for (float& factor : *factors) factor = 0x1p-16F * static_cast<float>(below(2000) - 1000);
  }
  return out;
}

}  // namespace minke
