#include "weights/packed.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/half.h"
#include "base/random.h"
#include "weights/source.h"

namespace minke {
namespace {

TEST(Half, EveryFloat16WidensAsTheCompilerWidensIt) {
  for (int bits = 0; bits <= 0xffff; ++bits) {
    const auto expected = static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
    ASSERT_THAT(from_f16(bits), testing::NanSensitiveFloatEq(expected)) << bits;
  }
}

TEST(Half, FloatsNarrowAsTheCompilerNarrowsThem) {
  // Every float16, every tie between two, and the neighbours of both.
  for (uint32_t upper = 0; upper < 1 << 20; ++upper) {
    for (const uint32_t lower : {0, 1, 0xfff}) {
      const auto value = std::bit_cast<float>(upper << 12 | lower);
      if (!std::isnan(value) && to_f16(value) != std::bit_cast<uint16_t>(static_cast<_Float16>(value))) FAIL() << value;
    }
  }
  EXPECT_TRUE(std::isnan(from_f16(to_f16(NAN))));
}

TEST(Half, Bfloat16RoundsToNearestEven) {
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x1.1p-8F)), 1 + 0x1p-7F);
  EXPECT_TRUE(std::isnan(from_bf16(to_bf16(std::bit_cast<float>(0x7fffffffU)))));
}

TEST(Int8, RotationIsTheNormalisedHadamardMatrix) {
  for (unsigned row = 0; row < int8::kRotatedBlock; ++row) {
    std::vector<float> unit(int8::kRotatedBlock);
    unit[row] = 8;
    int8::rotate(unit);
    for (unsigned i = 0; i < unit.size(); ++i) ASSERT_EQ(unit[i], std::popcount(row & i) % 2 == 0 ? 1 : -1);
  }
}

TEST(Int8, ARowTurnsByGroupsAndALastBlock) {
  constexpr unsigned kGroup = int8::kActivationGroup;
  for (unsigned one = 0; one < kGroup; ++one) {
    std::vector<float> row(kGroup + int8::kRotatedBlock);
    row[one] = std::sqrt(float{kGroup});
    row[kGroup] = 8;
    int8::rotate_row(row);
    for (unsigned i = 0; i < row.size(); ++i)
      ASSERT_NEAR(row[i], i >= kGroup || std::popcount(one & i) % 2 == 0 ? 1 : -1, 1e-6);
  }
}

TEST(Int8, ZerosAndNanSurviveQuantising) {
  std::vector<float> zeros(int8::kRun);
  EXPECT_EQ(int8::to_weight_codes(zeros), 0);
  EXPECT_THAT(zeros, testing::Each(0));
  std::vector<float> spoilt = {1, NAN, 2};
  spoilt.resize(int8::kRun);
  EXPECT_TRUE(std::isnan(int8::to_weight_codes(spoilt)));
}

TEST(Int8, APairOfActivationCodesNeverOverflowsSixteenBits) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    std::vector<float> group(int8::kRun);
    for (size_t i = 0; i < group.size(); ++i) group[i] = static_cast<float>(random_bits(seed, i) % 9) - 4;
    int8::to_activation_codes(group);
    for (int i = 0; i < int8::kRun; i += 2) {
      ASSERT_LE(255 * std::max({std::abs(group[i]), std::abs(group[i + 1]), std::abs(group[i] + group[i + 1])}),
                INT16_MAX);
    }
  }
}

TEST(Int8, AStrandNeverOverflowsSixteenBits) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    // A row with itself is the worst case, and nearly equal magnitudes make the strands longest.
    std::vector<float> weights(int8::kRun);
    for (size_t i = 0; i < weights.size(); ++i) {
      weights[i] = (i % 2 == 0 ? 1.0F : -1.0F) * (1 + static_cast<float>(seed % 50) / 50 * unit_random(seed, i));
    }
    std::vector<float> activations = weights;
    int8::to_weight_codes(weights);
    int8::to_activation_codes(activations);
    std::array<float, 2> strands{};
    for (size_t i = 0; i < weights.size(); ++i) strands[i / 2 % 2] += weights[i] * activations[i];
    ASSERT_LE(std::max(strands[0], strands[1]), INT16_MAX);
  }
}

TEST(Packed, RowsComeBackAsTheyWentIn) {
  constexpr int kRows = 70;
  constexpr int kColumns = 67;
  std::vector<float> values(kRows * kColumns);
  // Eighths up to 1, which every float layout holds exactly.
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(random_bits(1, i) % 17) / 8 - 1;

  for (const Layout layout : {Layout::F32, Layout::F16, Layout::BF16, Layout::Int8}) {
    const PackedShape shape{{layout}, kRows, kColumns};
    std::vector<std::byte> memory(shape.bytes(), std::byte{0xff});
    const PackedMatrix matrix{shape, memory.data()};
    pack_rows(matrix, 16, std::span(values).subspan(16 * kColumns));
    pack_rows(matrix, 0, std::span(values).first(16 * kColumns));

    std::vector<float> row(shape.padded_columns());
    for (int r = 0; r < shape.padded_rows(); ++r) {
      unpack_row(matrix, r, row);
      double squared_error = 0;
      for (int c = 0; c < shape.padded_columns(); ++c) {
        squared_error += std::pow(row[c] - (r < kRows && c < kColumns ? values[r * kColumns + c] : 0), 2);
      }
      // Rounding moves each rotated number by half a step at most, and rotating back keeps the length of that error.
      const double step = layout == Layout::Int8 ? matrix.scales()[r] : 0;
      ASSERT_LE(std::sqrt(squared_error / shape.padded_columns()), step / 2) << layout_name(layout);
      ASSERT_LT(step, 3.0 / 127);
    }
  }
}

// Each element is its index in the tensor, plus 100 in the tensor named "b".
class CountingWeights final : public WeightSource {
  void read_tensor(WeightKind, const WeightPart& part, uint64_t first, std::span<float> out) const override {
    std::iota(out.begin(), out.end(), first + (part.tensor == "b" ? 100 : 0));
  }
};

TEST(WeightSource, ReadsAcrossPartsAndTransposes) {
  std::vector<float> out(6);
  CountingWeights().read({.rows = 5, .columns = 2, .matrices = {{{"a", {9, 2}, 4, 2}, {"b", {3, 2}, 0, 3}}}}, 0, 1,
                         out);
  EXPECT_THAT(out, testing::ElementsAre(10, 11, 100, 101, 102, 103));
  CountingWeights().read({.rows = 4, .columns = 2, .matrices = {{{"a", {9, 4}, 1, 2}}}, .transposed = true}, 0, 1, out);
  EXPECT_THAT(out, testing::ElementsAre(5, 9, 6, 10, 7, 11));
}

TEST(WeightSource, DummyWeightsHaveTheStatedSpread) {
  std::vector<float> out(20000);
  dummy_weights()->read({.rows = 1, .columns = 20000, .matrices = {{{"a", {1, 20000}, 0, 1}}}}, 0, 0, out);
  EXPECT_NEAR(std::reduce(out.begin(), out.end()) / 20000, 0, 0.001);
  EXPECT_NEAR(std::sqrt(std::inner_product(out.begin(), out.end(), out.begin(), 0.0) / 20000), 0.02, 0.001);
}

}  // namespace
}  // namespace minke
