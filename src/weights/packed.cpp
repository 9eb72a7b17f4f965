#include "weights/packed.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/half.h"

namespace minke {
namespace {

template <Layout L>
auto encode(float value) {
  if constexpr (L == Layout::F32) return value;
  if constexpr (L == Layout::F16) return to_f16(value);
  if constexpr (L == Layout::BF16) return to_bf16(value);
  // A NaN is no code; its row's scale carries it instead.
  if constexpr (L == Layout::Int8) return static_cast<uint8_t>(std::max(0.0F, value + kCodeOffset));
}

template <Layout L>
using Element = decltype(encode<L>(0));

template <Layout L>
float decode(Element<L> element) {
  if constexpr (L == Layout::F32) return element;
  if constexpr (L == Layout::F16) return from_f16(element);
  if constexpr (L == Layout::BF16) return from_bf16(element);
  if constexpr (L == Layout::Int8) return static_cast<float>(element - kCodeOffset);
}

}  // namespace

void pack_rows(const PackedMatrix& matrix, int first_row, std::span<const float> values) {
  const PackedShape& shape = matrix.shape;
  const int given = first_row + static_cast<int>(values.size() / shape.columns);
  const int end = given == shape.rows ? shape.padded_rows() : given;

  with_layout(shape.format.layout, [&]<Layout L> {
    std::vector<float> padded(shape.padded_columns());
    std::vector<Element<L>> encoded(padded.size());
    for (int row = first_row; row < end; ++row) {
      const auto next = values.first(row < given ? shape.columns : 0);
      values = values.subspan(next.size());
      std::fill(std::ranges::copy(next, padded.begin()).out, padded.end(), 0.0F);
      if constexpr (L == Layout::Int8) {
        int8::rotate_row(padded);
        matrix.scales()[row] = int8::to_weight_codes(padded);
      }
      std::ranges::transform(padded, encoded.begin(), [](float value) { return encode<L>(value); });

      auto* panel = reinterpret_cast<Element<L>*>(matrix.panel_of(row));
      const Element<L>* from = encoded.data();
      for (size_t input = 0, count = encoded.size(); input < count; input += lane_inputs(L)) {
        std::memcpy(panel + panel_index(L, row % kPanelRows, input), from + input, lane_inputs(L) * sizeof(*from));
      }
    }
  });
}

void pack_rows(const PackedMatrix& matrix, int first_row, const CodedRows& rows) {
  const PackedShape& shape = matrix.shape;
  const coded::Panels panels(shape.format.coding, shape.padded_columns());
  for (int row = 0; row < rows.rows; ++row) {
    panels.pack(matrix.panel_of(first_row + row), (first_row + row) % kPanelRows, rows, row);
  }
  if (first_row + rows.rows < shape.rows) return;
  CodedRows nothing;
  nothing.reshape(shape.format.coding, 1, 0);
  for (int row = shape.rows; row < shape.padded_rows(); ++row) {
    panels.pack(matrix.panel_of(row), row % kPanelRows, nothing, 0);
  }
}

void unpack_row(const PackedMatrix& matrix, int row, std::span<float> out) {
  out = out.first(matrix.shape.padded_columns());
  const Format& format = matrix.shape.format;
  if (format.layout == Layout::Coded) {
    coded::Panels(format.coding, matrix.shape.padded_columns()).unpack(matrix.panel_of(row), row % kPanelRows, out);
  }
  with_layout(format.layout, [&]<Layout L> {
    const auto* panel = reinterpret_cast<const Element<L>*>(matrix.panel_of(row));
    for (size_t input = 0; input < out.size(); ++input) {
      out[input] = decode<L>(panel[panel_index(L, row % kPanelRows, input)]);
    }
    if constexpr (L == Layout::Int8) {
      for (float& value : out) value *= matrix.scales()[row];
    }
  });
  if (format.rotated) int8::rotate_row(out);
}

}  // namespace minke
