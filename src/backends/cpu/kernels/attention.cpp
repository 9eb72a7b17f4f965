#include "backends/cpu/kernels/attention.h"

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/attention-inl.h"

namespace minke::cpu::HWY_NAMESPACE {

template <Arithmetic Words>
constexpr AttentionKernels kAttentionWith{encode, decode, prepare_query, attend<Words>, merge, finish, rate<Words>};

// kernels.cpp declares these.
extern const AttentionKernels kAttention = kAttentionWith<Arithmetic::Words>;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
extern const AttentionKernels kVnniAttention = kAttentionWith<Arithmetic::VnniWords>;
#endif

}  // namespace minke::cpu::HWY_NAMESPACE
