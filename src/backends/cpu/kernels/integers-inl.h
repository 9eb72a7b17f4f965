// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_INTEGERS_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_INTEGERS_TOGGLE
#undef MINKE_INTEGERS_TOGGLE
#else
#define MINKE_INTEGERS_TOGGLE
#endif

#include <cstring>

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// How the product of four unsigned weight bytes with four activation codes joins a lane's sum.
enum class Dot {
  Vnni,   // one instruction
  Words,  // two, if the lane's two halves can hold their sums in 16 bits
  Pairs,  // three; paired codes (weights/int8.h) keep the first from saturating
  Portable,
};

template <bool Vnni, bool FitsWords>
inline constexpr Dot kDotFor = Vnni                                               ? Dot::Vnni
                               : HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3 ? Dot::Portable
                               : FitsWords                                        ? Dot::Words
                                                                                  : Dot::Pairs;

HWY_INLINE Ints broadcast(const void* four_bytes) {
  int32_t word = 0;
  std::memcpy(&word, four_bytes, sizeof(word));
  return hn::Set(kInts, word);
}

// Left to itself, GCC regroups integer sums until they no longer fit the registers.
HWY_INLINE void hold_in_register([[maybe_unused]] Ints& sum) {
#if HWY_ARCH_X86 && !HWY_COMPILER_CLANG
  asm volatile("" : "+v"(sum.raw));
#endif
}

// It would also give each array element and each row's address a variable, and spill those. This makes it lose track.
HWY_INLINE auto opaque(auto pointer_or_index) {
  asm volatile("" : "+r"(pointer_or_index));
  return pointer_or_index;
}

// Integer sums in registers.
template <Dot D, int Rows, int Vectors>
struct IntegerSums {
  static constexpr hn::Repartition<int16_t, FloatTag> kWords{};

  Ints sums[Rows][Vectors];

  HWY_INLINE void each(auto body) {
    unrolled<Rows>([&](int r) HWY_ATTR { unrolled<Vectors>([&](int v) HWY_ATTR { body(sums[r][v], r, v); }); });
  }

  // Takes four more inputs: row_codes(r) points to a row's, and column_weights(v) is a vector of each column's.
  HWY_INLINE void add(auto row_codes, auto column_weights, bool first = false) {
    Ints weights[Vectors];
    unrolled<Vectors>([&](int v) HWY_ATTR {
      weights[v] = column_weights(v);
      hold_in_register(weights[v]);
    });
    unrolled<Rows>([&](int r) HWY_ATTR {
      const Ints codes = broadcast(row_codes(r));
      unrolled<Vectors>([&](int v) HWY_ATTR {
        sums[r][v] = plus_products(first ? hn::Zero(kInts) : sums[r][v], weights[v], codes);
        hold_in_register(sums[r][v]);
      });
    });
  }

  // In 32 bits.
  static HWY_INLINE Ints whole(Ints sum) { return D == Dot::Words ? add_halves(sum) : sum; }

 private:
  static HWY_INLINE Ints add_halves(Ints words) {
    return hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kWords, words), hn::Set(kWords, 1));
  }

  static HWY_INLINE Ints plus_products(Ints sum, Ints weight_words, Ints code_words) {
    const auto weights = hn::BitCast(hn::Repartition<uint8_t, FloatTag>(), weight_words);
    const auto codes = hn::BitCast(hn::Repartition<int8_t, FloatTag>(), code_words);
    if constexpr (D == Dot::Vnni) {
      // Highway offers this instruction only with all of Ice Lake's extensions, which Cascade Lake and Alder Lake lack.
#if HWY_TARGET == HWY_AVX3
      asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(codes.raw));
#else
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(weights.raw), "x"(codes.raw));
#endif
      return sum;
    } else if constexpr (D == Dot::Portable) {
      return hn::SumOfMulQuadAccumulate(kInts, weights, codes, sum);
    } else {
      const auto pairs = hn::SatWidenMulPairwiseAdd(kWords, weights, codes);
      if constexpr (D == Dot::Words) return hn::BitCast(kInts, hn::Add(hn::BitCast(kWords, sum), pairs));
      return hn::Add(sum, add_halves(hn::BitCast(kInts, pairs)));
    }
  }
};

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
