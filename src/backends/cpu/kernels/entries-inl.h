// Compiled once for each instruction set, by attention.cpp.
#if defined(MINKE_ENTRIES_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_ENTRIES_TOGGLE
#undef MINKE_ENTRIES_TOGGLE
#else
#define MINKE_ENTRIES_TOGGLE
#endif

#include <algorithm>
#include <bit>
#include <cstring>
#include <numbers>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/operands-inl.h"
#include "backends/cpu/kernels/tiles-inl.h"

// Numbers to and from the vectors that attention reads.
HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

static_assert(VectorShape::kBlock == int8::kRotatedBlock && VectorShape::kBlock % kTileColumns == 0);

// Bounds on a vector of 16-bit codes. The dot product of two that are no longer than this fits 32 bits.
inline constexpr float kLongestWords = 45000;
// The bit that this leaves spare goes to the softmax weights that multiply a value.
inline constexpr float kLargestWord = 16383;

HWY_INLINE float scale_of(const std::byte* vector, size_t scale_offset) {
  float scale = 0;
  std::memcpy(&scale, vector + scale_offset, sizeof(scale));
  return scale;
}

HWY_INLINE void set_scale(std::byte* vector, size_t scale_offset, float scale) {
  std::memcpy(vector + scale_offset, &scale, sizeof(scale));
}

// Calls body(index, floats) along the padded numbers.
template <bool Rotated>
HWY_INLINE void for_padded(std::span<const float> numbers, auto body) {
  for (size_t first = 0; !numbers.empty(); first += VectorShape::kBlock) {
    Floats block[kBlockVectors];
    take_block<Rotated>(numbers, block);
    for (size_t v = 0; v < kBlockVectors; ++v) body(first + v * kLanes, block[v]);
  }
}

// Rotates the padded numbers in place, which also undoes a rotation.
HWY_NOINLINE inline void rotate_padded(const VectorShape& shape, float* numbers) {
  for_padded<true>({numbers, numbers + shape.padded()},
                   [&](size_t i, Floats x) HWY_ATTR { hn::StoreU(x, kFloats, numbers + i); });
}

template <class Code, bool Rotated>
HWY_NOINLINE HWY_FLATTEN void encode_integers(std::span<const float> numbers, float factor, std::byte* vector) {
  Ints bits = hn::Zero(kInts);
  Floats squares = hn::Zero(kFloats);
  for_padded<Rotated>(numbers, [&](size_t, Floats x) HWY_ATTR {
    bits = hn::Max(bits, magnitude_bits(x));
    squares = hn::MulAdd(x, x, squares);
  });
  constexpr bool kWords = sizeof(Code) == 2;
  constexpr float kLargest = kWords ? kLargestWord : int8::kLargestCode;
  auto reach = std::bit_cast<float>(hn::ReduceMax(kInts, bits));
  if (kWords) reach = std::max(reach, std::sqrt(hn::ReduceSum(kFloats, squares)) * (kLargest / kLongestWords));

  const Floats inverse = hn::Set(kFloats, kLargest / std::max(reach, 1e-30F));
  const hn::Rebind<Code, FloatTag> tag;
  for_padded<Rotated>(numbers, [&](size_t i, Floats x) HWY_ATTR {
    // A query for 8-bit keys, which stage_keys() widens in the order 0, 2, 1, 3.
    if constexpr (kWords && Rotated) x = hn::Per4LaneBlockShuffle<3, 1, 2, 0>(x);
    hn::StoreU(hn::DemoteTo(tag, hn::NearestInt(hn::Mul(x, inverse))), tag, reinterpret_cast<Code*>(vector) + i);
  });
  set_scale(vector, round_up(numbers.size(), VectorShape::kBlock) * sizeof(Code), reach / kLargest * factor);
}

HWY_NOINLINE HWY_FLATTEN inline void encode_floats(std::span<const float> numbers, float factor, std::byte* vector) {
  for_padded<false>(numbers, [&](size_t i, Floats x) HWY_ATTR {
    hn::StoreU(hn::Mul(x, hn::Set(kFloats, factor)), kFloats, reinterpret_cast<float*>(vector) + i);
  });
}

inline void encode(const VectorShape& shape, const float* first, std::byte* vector) {
  const std::span numbers(first, shape.width);
  if (shape.type == CacheType::F32) return encode_floats(numbers, 1, vector);
  if (shape.type == CacheType::Int16) return encode_integers<int16_t, false>(numbers, 1, vector);
  if (shape.type == CacheType::Int8) return encode_integers<int8_t, true>(numbers, 1, vector);
  const hn::Rebind<hwy::bfloat16_t, FloatTag> tag;
  for_padded<false>(numbers, [&](size_t i, Floats x) HWY_ATTR {
    hn::StoreU(hn::DemoteTo(tag, x), tag, reinterpret_cast<hwy::bfloat16_t*>(vector) + i);
  });
}

inline void prepare_query(const EntryShape& shape, const float* first, float scale, std::byte* query) {
  const auto prepare = shape.key.type == CacheType::Int8    ? encode_integers<int16_t, true>
                       : shape.key.type == CacheType::Int16 ? encode_integers<int16_t, false>
                                                            : encode_floats;
  // Softmax takes powers of two.
  const float factor = scale * std::numbers::log2e_v<float>;
  if (shape.latent) {
    prepare({first, first + shape.value.width}, factor, query + shape.key.factor().bytes());
    first += shape.value.width;
  }
  prepare({first, first + shape.key.width}, factor, query);
}

// Calls body<Element>() with the type of a vector's numbers.
HWY_INLINE void with_element(CacheType type, auto body) {
  if (type == CacheType::F32) body.template operator()<float>();
  if (type == CacheType::BF16) body.template operator()<hwy::bfloat16_t>();
  if (type == CacheType::Int16) body.template operator()<int16_t>();
  if (type == CacheType::Int8) body.template operator()<int8_t>();
}

// Loads the elements from `index` on, as the lanes of `tag`.
template <class Element, class Tag>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const std::byte* vector, size_t index) {
  const auto stored = hn::LoadU(hn::Rebind<Element, Tag>(), reinterpret_cast<const Element*>(vector) + index);
  if constexpr (std::is_same_v<Element, hn::TFromD<Tag>>) {
    return stored;
  } else {
    return hn::PromoteTo(tag, stored);
  }
}

inline void decode(const VectorShape& shape, const std::byte* vector, float* numbers) {
  const int padded = shape.padded();
  const Floats scale = hn::Set(kFloats, shape.scaled() ? scale_of(vector, shape.scale_offset()) : 1);
  with_element(shape.type, [&]<class Element>() HWY_ATTR {
    for (int i = 0; i < padded; i += kLanes) {
      if constexpr (std::is_integral_v<Element>) {
        const Floats codes = hn::ConvertTo(kFloats, load_widened<Element>(kInts, vector, i));
        hn::StoreU(hn::Mul(codes, scale), kFloats, numbers + i);
      } else {
        hn::StoreU(load_widened<Element>(kFloats, vector, i), kFloats, numbers + i);
      }
    }
  });
  if (shape.type == CacheType::Int8) rotate_padded(shape, numbers);
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
