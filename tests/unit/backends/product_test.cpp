// The product kernels alone, at the row counts and depths where they change course.

#include <algorithm>

#include "backends/amx_model.h"
#include "backends/cpu/memory.h"
#include "backends/harness.h"
#include "program/precision.h"

namespace minke::testing {
namespace {

constexpr int kColumns = kStripRows;
constexpr std::array kRowCounts{1, 2, 6, 7, 16, 17, 32, 33};
// Within one group; and past an AMX block, ending in half a group.
constexpr std::array kDepths{5, 950};

// Multiplies by the second strip of a matrix, and checks that nothing is written past the sums.
class Products {
 public:
  Products(const cpu::ProductKernel& kernel, Layout layout, int depth)
      : kernel_(kernel), shape_{layout, 2 * kColumns, depth}, weights_(shape_.bytes()), prepared_(kRowCounts.back()) {
    pack_rows({shape_, weights_.bytes().data()}, 0, random_floats(shape_.rows * depth, 0));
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
        Products(fusing_sets().back().kernels->int8, Layout::Int8, depth).of_rows(0, kRowCounts.back());
    for (const cpu::Isa& isa : fusing_sets()) {
      const Products products(isa.kernels->int8, Layout::Int8, depth);
      for (const int rows : kRowCounts) {
        EXPECT_TRUE(
            std::ranges::equal(products.of_rows(kRowCounts.back() - rows, rows), std::span(all).last(rows * kColumns)))
            << isa.name << ", " << rows << " rows of " << depth;
      }
    }
  }
}

TEST(Product, Bf16GivesTheSameBitsAtEveryRowCount) {
  for (const int depth : kDepths) {
    for (const cpu::Isa& isa : fusing_sets()) {
      const Products products(isa.kernels->product_for({.layout = Layout::BF16, .bf16_activations = true}),
                              Layout::BF16, depth);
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
      EXPECT_EQ(&kernels.product_for(weight), rounded ? &*kernels.bf16 : &kernels.floats) << kind_name(weight.kind);
    }
  }
}

}  // namespace
}  // namespace minke::testing
