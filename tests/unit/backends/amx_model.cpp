#include "backends/amx_model.h"

#include <bit>
#include <cstdio>
#include <cstdlib>

#include "backends/cpu/kernels/amx_tiles.h"

namespace minke::testing {
namespace {

using cpu::amx::kTileLines;
using cpu::amx::TileConfig;

constexpr int kLanes = cpu::amx::kLineBytes / sizeof(uint32_t);

struct TileState {
  TileConfig config{.palette = 0};
  uint32_t tiles[8][kTileLines][kLanes]{};
};
thread_local TileState state;

// Where the CPU would raise an exception.
void require(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "AMX fault: %s\n", fault);
  std::abort();
}

int lines_of(int tile) {
  require(state.config.palette == 1 && state.config.lines[tile] > 0, "the tile is not configured");
  require(state.config.line_bytes[tile] == cpu::amx::kLineBytes, "the model has whole lines only");
  return state.config.lines[tile];
}

// TDPBSUD: signed operands by unsigned weights.
void add_int8_line(uint32_t* sums, const uint32_t* operand, const uint32_t (*weights)[kLanes]) {
  for (int k = 0; k < kLanes; ++k) {
    for (int shift = 0; shift < 32; shift += 8) {
      const auto code = static_cast<int8_t>(operand[k] >> shift);
      for (int n = 0; n < kLanes; ++n) sums[n] += code * (weights[k][n] >> shift & 0xff);
    }
  }
}

// TDPBF16PS, which sums the even and the odd terms apart. It also flushes subnormal numbers, which this does not.
void add_bf16_line(uint32_t* sums, const uint32_t* operand, const uint32_t (*weights)[kLanes]) {
  float even[kLanes]{};
  float odd[kLanes]{};
  for (int k = 0; k < kLanes; ++k) {
    for (int n = 0; n < kLanes; ++n) {
      even[n] += from_bf16(operand[k] & 0xffff) * from_bf16(weights[k][n] & 0xffff);
      odd[n] += from_bf16(operand[k] >> 16) * from_bf16(weights[k][n] >> 16);
    }
  }
  for (int n = 0; n < kLanes; ++n)
    sums[n] = std::bit_cast<uint32_t>(std::bit_cast<float>(sums[n]) + (even[n] + odd[n]));
}

struct Model {
  static void configure(const TileConfig& config) {
    for (size_t tile = 0; tile < config.lines.size(); ++tile) {
      require(config.lines[tile] <= (tile < 8 ? kTileLines : 0), "a tile has too many lines");
      require((config.lines[tile] == 0) == (config.line_bytes[tile] == 0), "a tile is half configured");
    }
    state = {config};
  }

  static void release() { state.config.palette = 0; }

  template <int Tile>
  static void zero() {
    std::memset(state.tiles[Tile], 0, lines_of(Tile) * sizeof(state.tiles[0][0]));
  }

  template <int Tile>
  static void load(const void* from, size_t stride) {
    for (int line = 0; line < lines_of(Tile); ++line) {
      std::memcpy(state.tiles[Tile][line], static_cast<const std::byte*>(from) + line * stride, cpu::amx::kLineBytes);
    }
  }

  template <int Tile>
  static void stream(const void* from, size_t stride) {
    load<Tile>(from, stride);
  }

  template <int Tile>
  static void store(void* to, size_t stride) {
    for (int line = 0; line < lines_of(Tile); ++line) {
      std::memcpy(static_cast<std::byte*>(to) + line * stride, state.tiles[Tile][line], cpu::amx::kLineBytes);
    }
  }

  template <Layout L, int Sums, int Operands, int Weights>
  static void multiply_add() {
    static_assert(Sums != Operands && Sums != Weights && Operands != Weights);
    require(lines_of(Sums) == lines_of(Operands) && lines_of(Weights) == kLanes, "the shapes do not match");
    for (int line = 0; line < lines_of(Sums); ++line) {
      (L == Layout::Int8 ? add_int8_line : add_bf16_line)(state.tiles[Sums][line], state.tiles[Operands][line],
                                                          state.tiles[Weights]);
    }
  }
};

}  // namespace

const cpu::Kernels& amx_model_kernels() {
  static const cpu::Kernels kernels = [] {
    cpu::Kernels model = *cpu::instruction_sets().back().kernels;
    model.int8.multiply = cpu::amx::multiply<Model, Layout::Int8>;
    model.bf16 = {int8::kActivationGroup * sizeof(uint16_t), cpu::amx::round_to_bf16,
                  cpu::amx::multiply<Model, Layout::BF16>};
    return model;
  }();
  return kernels;
}

}  // namespace minke::testing
