#include "backends/cpu/kernels/amx.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "backends/cpu/kernels/amx_tiles.h"

namespace minke::cpu::amx {
namespace {

// In assembly, because GCC's intrinsics do not tell the compiler that a tile load reads memory.
struct Hardware {
  static void configure(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  static void release() { asm volatile("tilerelease"); }

  template <int Tile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }

  template <int Tile>
  static void load(const void* from, size_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
  }

  template <int Tile>
  static void stream(const void* from, size_t stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
  }

  template <int Tile>
  static void store(void* to, size_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(Tile) : "memory");
  }

  template <Layout L, int Sums, int Operands, int Weights>
  static void multiply_add() {
    if constexpr (L == Layout::Int8) {
      asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Operands), "i"(Weights));
    } else {
      static_assert(L == Layout::BF16);
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Operands), "i"(Weights));
    }
  }
};

}  // namespace

bool acquire() {
  constexpr int kRequestStatePermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which headers before Linux 5.16 lack
  constexpr int kTileDataState = 18;
  // The builtin also checks, in XCR0, that the system saves the tiles.
  return __builtin_cpu_supports("amx-int8") && __builtin_cpu_supports("amx-bf16") &&
         syscall(SYS_arch_prctl, kRequestStatePermission, kTileDataState) == 0;
}

[[gnu::target("avx512bw,avx512vl,fma"), gnu::flatten]] void multiply_int8(const Product& product) {
  multiply<Hardware, Layout::Int8>(product);
}

[[gnu::target("avx512bw,avx512vl,fma"), gnu::flatten]] void prepare_bf16(std::span<const float> row,
                                                                         std::byte* operand) {
  round_to_bf16(row, operand);
}

[[gnu::target("avx512bw,avx512vl,fma"), gnu::flatten]] void multiply_bf16(const Product& product) {
  multiply<Hardware, Layout::BF16>(product);
}

}  // namespace minke::cpu::amx
