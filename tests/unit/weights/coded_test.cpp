#include <algorithm>
#include <cmath>
#include <vector>

#include <gtest/gtest.h>

#include "support/codings.h"
#include "weights/packed.h"
#include "weights/quantise.h"
#include "weights/source.h"

namespace minke::testing {
namespace {

std::vector<float> numbers_of(const CodedRows& rows) {
  std::vector<float> numbers(rows.codes.size());
  rows.dequantise(numbers);
  return numbers;
}

void expect_packs_exactly(const CodedRows& rows) {
  const PackedShape shape{{Layout::Coded, *coded::packed_form(rows.coding, rows.columns)}, rows.rows, rows.columns};
  std::vector<std::byte> memory(shape.bytes(), std::byte{0xff});
  const PackedMatrix matrix{shape, memory.data()};
  pack_rows(matrix, 0, rows);

  const std::vector<float> expected = numbers_of(rows);
  std::vector<float> row(shape.padded_columns());
  for (int r = 0; r < shape.padded_rows(); ++r) {
    unpack_row(matrix, r, row);
    for (int c = 0; c < rows.columns; ++c) {
      ASSERT_EQ(row[c], r < rows.rows ? expected[r * rows.columns + c] : 0)
          << shape.format.name() << ' ' << r << ' ' << c;
    }
    ASSERT_TRUE(std::ranges::all_of(row, [](float number) { return std::isfinite(number); }));
  }
}

TEST(Coded, EveryCodingIsHeldExactly) {
  for (const Coding& coding : kCodings) {
    for (const int columns : {5, 256, 601}) expect_packs_exactly(random_codes(coding, 19, columns));
  }
}

TEST(Coded, LongGroupsRepeatTheirScale) {
  for (const int group : {48, 192, 601, 1024})
    expect_packs_exactly(random_codes({.zero = 128, .group = group}, 3, 601));
  EXPECT_FALSE(coded::packed_form({.group = 24}, 601));
}

TEST(Coded, AnFp8NanIsNotLost) {
  CodedRows rows = random_codes(kCodings.back(), 1, 64);
  rows.codes[9] = 0xff;
  const PackedShape shape{{Layout::Coded, rows.coding}, 1, 64};
  std::vector<std::byte> memory(shape.bytes());
  pack_rows({shape, memory.data()}, 0, rows);
  std::vector<float> row(64);
  unpack_row({shape, memory.data()}, 0, row);
  EXPECT_TRUE(std::isnan(row[0]));
}

TEST(Quantise, ErrsNoMoreThanItsStepsExplain) {
  std::vector<float> numbers(1000);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = 0.02F * unit_random(3, i);
  for (const Coding& coding : kCodings) {
    CodedRows rows;
    rows.reshape(coding, 1, static_cast<int>(numbers.size()));
    quantise(numbers, rows, 0);
    expect_packs_exactly(rows);

    double squares = 0;
    for (size_t i = 0; const float number : numbers_of(rows)) squares += std::pow(number - numbers[i++], 2);
    // Uniform numbers in n equal steps err by 1/n of their deviation. FP8 has at least 32 where it matters.
    const double steps = coding.levels == Coding::Levels::E4m3 ? 32 : (1 << coding.bits) - (coding.offsets ? 1 : 2);
    EXPECT_LT(std::sqrt(squares / 1000) / 0.02, 1.2 / steps) << coding.bits << " bits in groups of " << coding.group;
  }
}

TEST(Quantise, ZerosAndNanSurvive) {
  for (const Coding& coding : kCodings) {
    CodedRows rows;
    rows.reshape(coding, 1, 64);
    std::vector<float> numbers(64);
    quantise(numbers, rows, 0);
    EXPECT_EQ(numbers_of(rows), numbers);
    numbers[3] = NAN;
    quantise(numbers, rows, 0);
    EXPECT_TRUE(std::isnan(numbers_of(rows)[3]));
  }
}

}  // namespace
}  // namespace minke::testing
