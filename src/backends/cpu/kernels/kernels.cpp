#include "backends/cpu/kernels/kernels.h"

#include <array>

// Every other target would lengthen the build and run the same instructions as one of these.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/attention-inl.h"
#include "backends/cpu/kernels/product-inl.h"

namespace minke::cpu::HWY_NAMESPACE {

constexpr Kernels kKernels{.int8_group_bytes = sizeof(Int8Group),
                           .prepare_int8 = prepare_int8,
                           .multiply = multiply,
                           .attend = attend,
                           .swiglu = swiglu,
                           .blend = blend,
                           .rms_norm = rms_norm,
                           .peak = peak,
                           .exponentiate = exponentiate,
                           .tally_at_least = tally_at_least,
                           .copy_at_least = copy_at_least};

}  // namespace minke::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace minke::cpu {

std::span<const Isa> instruction_sets() {
  const auto if_usable = [](int64_t target, const Kernels* kernels) {
    return (hwy::SupportedTargets() & target) != 0 ? kernels : nullptr;
  };
  static const std::array sets{Isa{"avx512-vnni", if_usable(HWY_AVX3_DL, HWY_CHOOSE_AVX3_DL(kKernels))},
                               Isa{"avx512", if_usable(HWY_AVX3, HWY_CHOOSE_AVX3(kKernels))},
                               Isa{"avx2", if_usable(HWY_AVX2, HWY_CHOOSE_AVX2(kKernels))},
                               Isa{"portable", &HWY_STATIC_DISPATCH(kKernels)}};
  return sets;
}

}  // namespace minke::cpu
#endif
