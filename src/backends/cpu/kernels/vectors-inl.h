// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_VECTORS_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_VECTORS_TOGGLE
#undef MINKE_VECTORS_TOGGLE
#else
#define MINKE_VECTORS_TOGGLE
#endif

#include <algorithm>
#include <cmath>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "backends/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr hn::RebindToSigned<FloatTag> kInts;
using Ints = hn::Vec<decltype(kInts)>;
inline constexpr int kLanes = hn::MaxLanes(kFloats);

// Calls body(i) for i below Count, unrolled, so that arrays indexed by it stay in registers.
template <int Count>
HWY_INLINE void unrolled(auto body) {
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) body(i);
}

// Calls body(index, lanes) for each vector's worth of `count` elements; `lanes` is a constant except for the last.
HWY_INLINE void for_vectors(size_t count, auto body) {
  size_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, size_t{kLanes});
  if (index < count) body(index, count - index);
}

HWY_INLINE Floats load(const float* from, size_t lanes, float filler = 0) {
  return lanes == kLanes ? hn::LoadU(kFloats, from) : hn::LoadNOr(hn::Set(kFloats, filler), kFloats, from, lanes);
}

HWY_INLINE void store(Floats values, float* to, size_t lanes) {
  lanes == kLanes ? hn::StoreU(values, kFloats, to) : hn::StoreN(values, kFloats, to, lanes);
}

// For x <= 0. Results too small to matter become zero, because subnormal numbers stall some CPUs. NaN stays NaN.
HWY_INLINE Floats decay(Floats x) {
  const Floats result = hn::IfThenZeroElse(hn::Lt(x, hn::Set(kFloats, -50)), hn::Exp(kFloats, x));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

inline void swiglu(std::span<float> gate, const float* up) {
  for (size_t i = 0; i < gate.size(); i += kLanes) {
    const Floats x = hn::LoadU(kFloats, &gate[i]);
    const Floats falling = hn::Exp(kFloats, hn::Min(hn::Neg(x), hn::Set(kFloats, 50)));
    const Floats silu = hn::Div(x, hn::Add(hn::Set(kFloats, 1), falling));
    hn::StoreU(hn::Mul(silu, hn::LoadU(kFloats, up + i)), kFloats, &gate[i]);
  }
}

inline void blend(std::span<float> a, float a_factor, const float* b, float b_factor) {
  for_vectors(a.size(), [&](size_t i, size_t lanes) HWY_ATTR {
    const Floats scaled = hn::Mul(load(&a[i], lanes), hn::Set(kFloats, a_factor));
    store(hn::MulAdd(load(b + i, lanes), hn::Set(kFloats, b_factor), scaled), &a[i], lanes);
  });
}

inline void rms_norm(std::span<const float> in, const float* weight, float epsilon, float* out) {
  Floats squares = hn::Zero(kFloats);
  for_vectors(in.size(), [&](size_t i, size_t lanes) HWY_ATTR {
    const Floats x = load(&in[i], lanes);
    squares = hn::MulAdd(x, x, squares);
  });
  const float mean = hn::ReduceSum(kFloats, squares) / static_cast<float>(in.size());
  const Floats factor = hn::Set(kFloats, 1 / std::sqrt(mean + epsilon));
  for_vectors(in.size(), [&](size_t i, size_t lanes) HWY_ATTR {
    store(hn::Mul(hn::Mul(load(&in[i], lanes), factor), load(weight + i, lanes)), out + i, lanes);
  });
}

inline float peak(std::span<const float> values) {
  Floats largest = hn::Set(kFloats, values[0]);
  Floats zeros = hn::Zero(kFloats);  // x - x is NaN exactly when x is not finite
  for_vectors(values.size(), [&](size_t i, size_t lanes) HWY_ATTR {
    const Floats x = load(&values[i], lanes, values[0]);
    largest = hn::Max(largest, x);
    zeros = hn::Or(zeros, hn::Sub(x, x));
  });
  return hn::ReduceMax(kFloats, largest) + hn::ReduceSum(kFloats, zeros);
}

inline void exponentiate(std::span<const float> in, float peak, float sharpness, float* out) {
  for_vectors(in.size(), [&](size_t i, size_t lanes) HWY_ATTR {
    const Floats below = hn::Sub(load(&in[i], lanes), hn::Set(kFloats, peak));
    store(decay(hn::Mul(below, hn::Set(kFloats, sharpness))), out + i, lanes);
  });
}

inline Tally tally_at_least(std::span<const float> values, float least) {
  auto counts = hn::Zero(kInts);
  Floats sums = hn::Zero(kFloats);
  for_vectors(values.size(), [&](size_t i, size_t lanes) HWY_ATTR {
    const Floats x = load(&values[i], lanes, -INFINITY);
    const auto kept = hn::Ge(x, hn::Set(kFloats, least));
    counts = hn::Sub(counts, hn::VecFromMask(kInts, hn::RebindMask(kInts, kept)));
    sums = hn::Add(sums, hn::IfThenElseZero(kept, x));
  });
  return {hn::ReduceSum(kInts, counts), hn::ReduceSum(kFloats, sums)};
}

inline size_t copy_at_least(std::span<const float> values, float least, float* out) {
  size_t copied = 0;
  for_vectors(values.size(), [&](size_t i, size_t lanes) HWY_ATTR {
    const Floats x = load(&values[i], lanes, -INFINITY);
    copied += hn::CompressStore(x, hn::Ge(x, hn::Set(kFloats, least)), kFloats, out + copied);
  });
  return copied;
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
