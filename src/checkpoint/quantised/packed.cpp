// compressed-tensors' pack-quantized: a row's codes fill 32-bit words from the low bits up, offset by half their range.
// Zero points are offset alike, and are packed down the columns.

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/quantised/formats.h"

namespace minke::quantised {
namespace {

constexpr int kWordBits = 32;

void read_codes(Stored weight, int first_row, CodedRows& out) {
  const size_t stride = weight->shape[1] * sizeof(uint32_t);
  const size_t columns = out.columns;
  const std::vector<uint8_t> packed = weight.elements<uint8_t>(first_row * stride, out.rows * stride);
  for (int row = 0; row < out.rows; ++row) {
    const uint8_t* from = &packed[row * stride];
    uint8_t* to = &out.codes[row * columns];
    if (out.coding.bits == 8) {
      std::copy_n(from, columns, to);
      continue;
    }
    for (size_t i = 0; i < columns / 2; ++i) {
      to[2 * i] = from[i] & 15;
      to[2 * i + 1] = from[i] >> 4;
    }
    if (columns % 2 != 0) to[columns - 1] = from[columns / 2] & 15;
  }
}

void read_offsets(Stored zeros, int first_row, CodedRows& out) {
  const int bits = out.coding.bits;
  const int per_word = kWordBits / bits;
  const size_t groups = out.groups();
  const int first_line = first_row / per_word;
  const auto words =
      zeros.elements<uint32_t>(first_line * groups, (divide_up(first_row + out.rows, per_word) - first_line) * groups);
  for (int row = 0; row < out.rows; ++row) {
    const uint32_t* line = &words[((first_row + row) / per_word - first_line) * groups];
    const int shift = (first_row + row) % per_word * bits;
    for (size_t group = 0; group < groups; ++group) {
      const int zero = static_cast<int>(line[group] >> shift & ((1U << bits) - 1));
      out.offsets[row * groups + group] = static_cast<float>(out.coding.zero - zero) * out.scales[row * groups + group];
    }
  }
}

}  // namespace

// Padding hides the width from the headers. It is the same in every layer and expert, so only one of them is read.
int PackedFormat::columns(const Module& module) {
  const Stored shape = module.require("weight_shape", "I32 I64");
  shape.expect_size(2);
  const std::string_view role = module.path().substr(module.path().rfind('.') + 1);
  const auto [known, fresh] = known_columns_.try_emplace({role, module.weight()->shape});
  if (fresh) known->second = static_cast<int>(std::clamp(shape.numbers(1, 1)[0], 1.0F, 0x1p24F));
  return known->second;
}

ViewedTensor PackedFormat::matrix(const Module& module) {
  const Stored weight = module.weight();
  weight.expect_type("I32");
  const int rows = module.extent(0);
  const int columns = this->columns(module);
  const auto packs = [&](int bits) { return module.extent(1) == divide_up(columns * bits, kWordBits); };
  if (!packs(4) && !packs(8)) {
    throw InputError("Tensor {:.200} packs a row of {} numbers into {} words, so they have neither 4 nor 8 bits.",
                     weight->name, columns, module.extent(1))
        .with_fix(kReadableFormats);
  }

  const Stored scales = module.require("weight_scale", kScaleTypes);
  const Stored zeros = module.take("weight_zero_point", "I32");
  const Encoding encoding{.bits = packs(4) ? 4 : 8,
                          .block = module.block_of(scales, rows, columns, scheme_),
                          .scales = scales_type(scales),
                          .zero_points = static_cast<bool>(zeros)};
  const Coding coding = encoding.coding(columns);
  if (zeros) zeros.expect_shape({divide_up(rows * coding.bits, kWordBits), divide_up(columns, coding.group)});

  const auto read = [=, read_scales = block_reader(scales, encoding.block, columns)](int first_row, CodedRows& out) {
    read_codes(weight, first_row, out);
    read_scales(first_row, out.scales);
    if (zeros) read_offsets(zeros, first_row, out);
  };
  return module.matrix(coding.bits == 4 ? "INT4" : "INT8", rows, columns, coding, read);
}

}  // namespace minke::quantised
