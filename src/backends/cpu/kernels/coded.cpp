// The products with integer Coded weights. They take long to compile, and here do so beside the other kernels.

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/coded.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/coded-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// product-inl.h declares this.
template <bool Vnni>
void multiply_coded(const Product& product) {
  multiply_by_tiles(product, tiles_for<Vnni>(product.weights.shape.format.coding));
}

template void multiply_coded<false>(const Product&);
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
template void multiply_coded<true>(const Product&);
#endif

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
