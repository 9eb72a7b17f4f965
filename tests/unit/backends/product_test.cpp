// The product kernels alone, at the row counts and depths where they change course.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/amx_model.h"
#include "backends/cpu/memory.h"
#include "backends/harness.h"
#include "program/precision.h"
#include "support/codings.h"

namespace minke::testing {
namespace {

constexpr int kColumns = kStripRows;
constexpr std::array kRowCounts{1, 2, 6, 7, 16, 17, 32, 33};
// Within one group; and past an AMX block, ending in half a group.
constexpr std::array kDepths{5, 950};

// Multiplies by the second strip of a matrix, and checks that nothing is written past the sums.
class Products {
 public:
  Products(const cpu::ProductKernel& kernel, const Format& format, int depth)
      : kernel_(kernel), shape_{format, 2 * kColumns, depth}, weights_(shape_.bytes()), prepared_(kRowCounts.back()) {
    const PackedMatrix matrix{shape_, weights_.bytes().data()};
    if (format.layout == Layout::Coded) {
      pack_rows(matrix, 0, random_codes(format.coding, shape_.rows, depth));
    } else {
      pack_rows(matrix, 0, random_floats(shape_.rows * depth, 0));
    }
    for (uint64_t seed = 1; std::vector<std::byte>& operand : prepared_) {
      operand.assign(divide_up(depth, int8::kActivationGroup) * kernel.group_bytes, std::byte{0xff});
      kernel.prepare(random_floats(depth, seed++), operand.data());
      operands_.push_back(operand.data());
    }
  }

  std::vector<float> of_rows(int first, int count) const {
    constexpr float kUntouched = 12345;
    std::vector<float> sums((count + 32) * kColumns, kUntouched);
    kernel_.multiply({{shape_, weights_.bytes().data()},
                      kColumns,
                      kColumns,
                      std::span(operands_).subspan(first, count),
                      sums.data()});
    EXPECT_EQ(std::ranges::count(sums, kUntouched), 32 * kColumns);
    sums.resize(count * kColumns);
    return sums;
  }

 private:
  cpu::ProductKernel kernel_;
  PackedShape shape_;
  cpu::Mapping weights_;
  std::vector<std::vector<std::byte>> prepared_;
  std::vector<const std::byte*> operands_;
};

// All but the portable ones, which do not fuse a multiply and an add.
std::vector<cpu::Isa> fusing_sets() {
  std::vector<cpu::Isa> sets{{"amx-model", &amx_model_kernels()}};
  std::ranges::copy_if(cpu::instruction_sets(), std::back_inserter(sets),
                       [](const cpu::Isa& isa) { return isa.kernels != nullptr && isa.name != "portable"; });
  return sets;
}

TEST(Product, Int8GivesTheSameBitsOnEveryInstructionSetAtEveryRowCount) {
  for (const int depth : kDepths) {
    const std::vector<float> all =
        Products(fusing_sets().back().kernels->int8, {Layout::Int8}, depth).of_rows(0, kRowCounts.back());
    for (const cpu::Isa& isa : fusing_sets()) {
      const Products products(isa.kernels->int8, {Layout::Int8}, depth);
      for (const int rows : kRowCounts) {
        EXPECT_TRUE(
            std::ranges::equal(products.of_rows(kRowCounts.back() - rows, rows), std::span(all).last(rows * kColumns)))
            << isa.name << ", " << rows << " rows of " << depth;
      }
    }
  }
}

TEST(Product, CodesGiveTheSameBitsOnEveryInstructionSetAtEveryRowCount) {
  for (const Coding& coding : kCodings) {
    const Format format{Layout::Coded, coding};
    for (const int depth : kDepths) {
      const std::vector<float> all =
          Products(fusing_sets().back().kernels->product_for(format), format, depth).of_rows(0, kRowCounts.back());
      for (const cpu::Isa& isa : fusing_sets()) {
        // It takes these kernels from the portable set.
        if (isa.kernels == &amx_model_kernels()) continue;
        const Products products(isa.kernels->product_for(format), format, depth);
        for (const int rows : kRowCounts) {
          EXPECT_TRUE(std::ranges::equal(products.of_rows(kRowCounts.back() - rows, rows),
                                         std::span(all).last(rows * kColumns)))
              << isa.name << ", " << format.name() << ", " << rows << " rows of " << depth;
        }
      }
    }
  }
}

// Weights at their largest code, by activations of one sign, make the largest sums.
TEST(Product, NoCodingOverflows) {
  constexpr int kDepth = 256;
  for (const Coding& coding : kCodings) {
    CodedRows rows = random_codes(coding, kColumns, kDepth);
    std::ranges::fill(rows.codes, coding.levels == Coding::Levels::E4m3 ? 0x7e : (1 << coding.bits) - 1);
    std::vector<float> weights(rows.codes.size());
    rows.dequantise(weights);
    const PackedShape shape{{Layout::Coded, coding}, kColumns, kDepth};
    const cpu::Mapping memory(shape.bytes());
    pack_rows({shape, memory.bytes().data()}, 0, rows);

    std::vector<float> activations(kDepth);
    for (int i = 0; i < kDepth; i += 2) activations[i] = 1;
    for (const cpu::Isa& isa : fusing_sets()) {
      const cpu::ProductKernel& kernel = isa.kernels->product_for(shape.format);
      std::vector<std::byte> operand(kDepth / int8::kActivationGroup * kernel.group_bytes);
      kernel.prepare(activations, operand.data());
      std::array<float, kColumns> sums{};
      kernel.multiply(
          {{shape, memory.bytes().data()}, 0, kColumns, std::array<const std::byte*, 1>{operand.data()}, sums.data()});
      for (int column = 0; column < kColumns; ++column) {
        const auto row = std::span(weights).subspan(column * kDepth, kDepth);
        const double expected = std::inner_product(row.begin(), row.end(), activations.begin(), 0.0);
        const double size = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) * kDepth);
        ASSERT_NEAR(sums[column], expected, 1e-5 * size) << isa.name << ", " << shape.format.name();
      }
    }
  }
}

TEST(Product, Bf16GivesTheSameBitsAtEveryRowCount) {
  for (const int depth : kDepths) {
    for (const cpu::Isa& isa : fusing_sets()) {
      const Products products(isa.kernels->product_for({.layout = Layout::BF16, .bf16_activations = true}),
                              {Layout::BF16}, depth);
      const std::vector<float> all = products.of_rows(0, kRowCounts.back());
      for (const int rows : kRowCounts) {
        EXPECT_TRUE(
            std::ranges::equal(products.of_rows(kRowCounts.back() - rows, rows), std::span(all).last(rows * kColumns)))
            << isa.name << ", " << rows << " rows of " << depth;
      }
    }
  }
}

TEST(Product, ActivationsAreNotRoundedForRoutersOrUnderFloat32) {
  const cpu::Kernels& kernels = amx_model_kernels();
  for (const std::optional<DType> dtype : {std::optional<DType>(), {DType::F32}}) {
    Program program = small_model(/*latent=*/true, /*sampling=*/true);
    choose_layouts(program, {.assumed = DType::BF16, .dtype = dtype}, nullptr);
    for (const Weight& weight : program.weights) {
      const bool rounded = !dtype && !is_vector(weight.kind) && weight.kind != WeightKind::Router;
      EXPECT_EQ(&kernels.product_for(weight.format), rounded ? &*kernels.bf16 : &kernels.floats)
          << kind_name(weight.kind);
    }
  }
}

}  // namespace
}  // namespace minke::testing
