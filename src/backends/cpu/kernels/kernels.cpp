#include "backends/cpu/kernels/kernels.h"

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/other_cpu.h"
#include "backends/cpu/kernels/product-inl.h"

namespace minke::cpu::HWY_NAMESPACE {

// From attention.cpp.
extern const AttentionKernels kAttention, kVnniAttention;

template <bool Vnni>
constexpr Kernels kKernels{.floats = kFloatProduct,
                           .int8 = kInt8Product<Vnni>,
                           .coded = {kCodedProduct<Vnni, 16>, kCodedProduct<Vnni, 32>, kCodedProduct<Vnni, 64>},
                           .rotated_coded = kCodedProduct<Vnni, 32, /*Rotated=*/true>,
                           .attention = Vnni ? &kVnniAttention : &kAttention,
                           .swiglu = swiglu,
                           .blend = blend,
                           .rms_norm = rms_norm,
                           .peak = peak,
                           .exponentiate = exponentiate,
                           .tally_at_least = tally_at_least,
                           .copy_at_least = copy_at_least};

#if HWY_TARGET == HWY_AVX3
// The two give the same bits. Rows that fit one vector tile keep up with memory there, and start sooner.
void multiply_int8_by_row_count(const Product& product) {
  const bool few = product.operands.size() <= kTileRows;
  few ? kInt8Product<true>.multiply(product) : amx::multiply_int8(product);
}

constexpr Kernels kAmxKernels = [] {
  Kernels kernels = kKernels<true>;
  kernels.int8.multiply = multiply_int8_by_row_count;
  // Even for one row, because the vector tile would round differently and so make results depend on the batch.
  kernels.bf16 = ProductKernel{int8::kActivationGroup * sizeof(uint16_t), amx::prepare_bf16, amx::multiply_bf16};
  return kernels;
}();
#endif

}  // namespace minke::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace minke::cpu {

std::vector<Isa> instruction_sets_with(std::span<const std::string> named) {
  std::vector<Isa> sets{
      {"amx", HWY_CHOOSE_AVX3(kAmxKernels)},        {"avx512-vnni", HWY_CHOOSE_AVX3(kKernels<true>)},
      {"avx512", HWY_CHOOSE_AVX3(kKernels<false>)}, {"avx-vnni", HWY_CHOOSE_AVX2(kKernels<true>)},
      {"avx2", HWY_CHOOSE_AVX2(kKernels<false>)},   {"portable", &HWY_STATIC_DISPATCH(kKernels<false>)}};
  for (Isa& isa : sets) {
    if (!std::ranges::contains(named, isa.name)) isa.kernels = nullptr;
  }
  return sets;
}

std::span<const Isa> instruction_sets() {
  static const auto sets = [] {
    const bool avx512 = (hwy::SupportedTargets() & HWY_AVX3) != 0;
    const bool avx512_vnni = avx512 && __builtin_cpu_supports("avx512vnni");
    const bool avx2 = (hwy::SupportedTargets() & HWY_AVX2) != 0;
    std::vector<std::string> present{"portable"};
    if (avx512_vnni && amx::acquire()) present.emplace_back("amx");
    if (avx512_vnni) present.emplace_back("avx512-vnni");
    if (avx512) present.emplace_back("avx512");
    if (avx2 && __builtin_cpu_supports("avxvnni")) present.emplace_back("avx-vnni");
    if (avx2) present.emplace_back("avx2");
    return instruction_sets_with(present);
  }();
  return sets;
}

}  // namespace minke::cpu
#endif
