#pragma once

#include <cstddef>
#include <span>

#include "base/arithmetic.h"
#include "weights/coded.h"
#include "weights/int8.h"
#include "weights/weight.h"

namespace minke {

// A packed matrix is a series of panels, each of 16 output rows. A panel runs along the inputs, and each lane of a
// vector loaded from it belongs to one output, so a product needs no sum across lanes:
//
//   F32, F16   [input][16]
//   BF16       [input / 2][16][2]
//   Int8       [input / 4][16][4], each byte a code plus 128. After the last panel, a float scale per row.
//   Coded      blocks of inputs, as in weights/coded.h
//
// These are the operand orders of the CPUs' dot-product and tile instructions. Padding is zero.
// Rows are padded to the widest tile of any kernel.
inline constexpr int kStripRows = 64;
inline constexpr int kCodeOffset = 128;

constexpr int element_bytes(Layout layout) { return layout == Layout::F32 ? 4 : layout == Layout::Int8 ? 1 : 2; }

// How many consecutive inputs of one output lie together.
constexpr int lane_inputs(Layout layout) { return layout == Layout::Int8 ? 4 : layout == Layout::BF16 ? 2 : 1; }

// Inputs are padded to a multiple of this: a rotated block, or the 16 lines that an AMX tile reads.
constexpr int padded_inputs(Layout layout) {
  if (layout == Layout::Int8 || layout == Layout::Coded) return int8::kRotatedBlock;
  return layout == Layout::BF16 ? 16 * lane_inputs(layout) : 1;
}

// Counted in elements from the start of the panel.
constexpr size_t panel_index(Layout layout, int row, size_t input) {
  const size_t together = lane_inputs(layout);
  return (input / together * kPanelRows + row) * together + input % together;
}

// Calls body<layout>(), unless the layout is Coded.
void with_layout(Layout layout, auto body) {
  switch (layout) {
    case Layout::F32:
      return body.template operator()<Layout::F32>();
    case Layout::F16:
      return body.template operator()<Layout::F16>();
    case Layout::BF16:
      return body.template operator()<Layout::BF16>();
    case Layout::Int8:
      return body.template operator()<Layout::Int8>();
    case Layout::Coded:
      return;
  }
}

struct PackedShape {
  Format format;
  int rows = 0;
  int columns = 0;

  static PackedShape of(const Weight& weight) { return {weight.format, weight.rows, weight.columns}; }

  int padded_rows() const { return round_up(rows, kStripRows); }
  int padded_columns() const { return round_up(columns, padded_inputs(format.layout)); }
  size_t panel_bytes() const {
    if (format.layout == Layout::Coded) return coded::Block(format.coding).panel_bytes(padded_columns());
    return size_t{kPanelRows} * padded_columns() * element_bytes(format.layout);
  }
  size_t scales_offset() const { return padded_rows() / kPanelRows * panel_bytes(); }
  size_t bytes() const { return scales_offset() + (format.layout == Layout::Int8 ? padded_rows() * sizeof(float) : 0); }
};

struct PackedMatrix {
  PackedShape shape;
  std::byte* data = nullptr;

  std::byte* panel_of(int row) const { return data + row / kPanelRows * shape.panel_bytes(); }
  float* scales() const { return reinterpret_cast<float*>(data + shape.scales_offset()); }
};

// Stores whole rows. Storing the matrix's last row also fills the padding rows.
void pack_rows(const PackedMatrix& matrix, int first_row, std::span<const float> values);

// The same for a Coded matrix, from rows whose coding coded::packed_form() turns into the matrix's.
void pack_rows(const PackedMatrix& matrix, int first_row, const CodedRows& rows);

// `out` has room for the padded columns.
void unpack_row(const PackedMatrix& matrix, int row, std::span<float> out);

}  // namespace minke
