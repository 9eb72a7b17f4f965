#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#include "backends/cpu/kernels/product.h"
#include "base/half.h"

// The AMX products, written against a `Unit` that carries out the tile instructions: the CPU's own in amx.cpp, and a
// model of them in the tests.
//
// A tile register holds up to 16 lines of 64 bytes. One step multiplies a line of each of 16 operands by 16 lines of a
// panel, as they lie. Four registers hold the sums of 32 rows by two panels, so each tile loaded is used twice.
namespace minke::cpu::amx {

inline constexpr int kTileLines = 16;
inline constexpr int kLineBytes = 64;
inline constexpr int kTileBytes = kTileLines * kLineBytes;

// What LDTILECFG reads.
struct alignas(64) TileConfig {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> line_bytes{};
  std::array<uint8_t, 16> lines{};
};

// The registers, by half of the rows and by panel.
constexpr int sums_tile(int half, int panel) { return 2 * half + panel; }
constexpr int operands_tile(int half) { return 4 + half; }
constexpr int weights_tile(int panel) { return 6 + panel; }

inline constexpr int kBlockRows = 2 * kTileLines;
inline constexpr int kBlockColumns = 2 * kPanelRows;
// The operands of so many steps fill half of the first-level cache. Weights pass through from the second.
inline constexpr int kBlockSteps = 12;
inline constexpr int kGroupSteps = int8::kActivationGroup / kLineBytes;
inline constexpr int kLineRuns = kLineBytes / int8::kRun;
static_assert(kBlockSteps % kGroupSteps == 0 && kPanelRows == kTileLines);

// Tiles have exactly the rows that there are, so none touches memory beyond them and short ones finish sooner.
inline TileConfig config_for(int rows) {
  TileConfig config;
  const auto set = [&](int tile, int lines) {
    config.lines[tile] = lines;
    config.line_bytes[tile] = lines > 0 ? kLineBytes : 0;
  };
  for (int i = 0; i < 2; ++i) {
    const int lines = std::clamp(rows - i * kTileLines, 0, kTileLines);
    for (const int tile : {sums_tile(i, 0), sums_tile(i, 1), operands_tile(i)}) set(tile, lines);
    set(weights_tile(i), kTileLines);
  }
  return config;
}

inline void round_to_bf16(std::span<const float> row, std::byte* operand) {
  auto* halves = reinterpret_cast<uint16_t*>(operand);
  for (size_t i = 0; i < row.size(); ++i) halves[i] = to_bf16(row[i]);
  std::fill(halves + row.size(), halves + round_up(row.size(), padded_inputs(Layout::BF16)), 0);
}

struct RowScale {
  float scale;
  int32_t correction;
};

// Some steps of some rows' operands. Rows lie anywhere, and a tile is loaded from evenly spaced, aligned lines.
struct Block {
  alignas(kLineBytes) std::byte lines[kBlockSteps][kBlockRows][kLineBytes];
  RowScale scales[kBlockSteps / kGroupSteps][kBlockRows];
  int rows = 0;
  int first_step = 0;
  int steps = 0;

  template <Layout L>
  void gather(const std::byte* const* operands) {
    for (int row = 0; row < rows; ++row) {
      for (int step = 0; step < steps; ++step) {
        if constexpr (L == Layout::Int8) {
          const auto& group = reinterpret_cast<const Int8Group*>(operands[row])[(first_step + step) / kGroupSteps];
          for (int i = 0; i < kLineRuns; ++i) {
            const auto& codes = group.runs[step % kGroupSteps * kLineRuns + i].codes;
            std::memcpy(lines[step][row] + i * int8::kRun, codes.data(), int8::kRun);
          }
          scales[step / kGroupSteps][row] = {group.scale, group.correction};
        } else {
          std::memcpy(lines[step][row], operands[row] + (first_step + step) * kLineBytes, kLineBytes);
        }
      }
    }
  }
};

// A block's way along two panels.
struct Pass {
  std::array<const std::byte*, 2> panels;  // each at the block's first step
  float* sums;
  size_t sums_stride;
  // Of each tile of weights, these lines are prefetched from kBlockSteps further on.
  int first_prefetched;
  int last_prefetched;
};

// Calls body<half, panel>() for each tile of sums.
template <int Halves>
[[gnu::always_inline]] inline void for_sums_tiles(auto body) {
  body.template operator()<0, 0>();
  body.template operator()<0, 1>();
  if constexpr (Halves == 2) {
    body.template operator()<1, 0>();
    body.template operator()<1, 1>();
  }
}

// One tile's part of a step. Each load stands just before its first use, because tile registers are not renamed: it
// has to wait for the products that still read the old contents.
template <class Unit, Layout L, int Half, int Panel>
void step_tile(const Block& block, const Pass& pass, int step) {
  if constexpr (Panel == 0) Unit::template load<operands_tile(Half)>(block.lines[step][Half * kTileLines], kLineBytes);
  if constexpr (Half == 0) {
    const std::byte* weights = pass.panels[Panel] + step * kTileBytes;
    Unit::template stream<weights_tile(Panel)>(weights, kLineBytes);
    for (int line = pass.first_prefetched; line < pass.last_prefetched; ++line) {
      __builtin_prefetch(weights + kBlockSteps * kTileBytes + line * kLineBytes, 0, 2);
    }
  }
  Unit::template multiply_add<L, sums_tile(Half, Panel), operands_tile(Half), weights_tile(Panel)>();
}

template <class Unit, int Halves>
void bf16_pass(const Block& block, const Pass pass) {
  const auto corner = [&](int half, int panel) {
    return pass.sums + half * kTileLines * pass.sums_stride + panel * kPanelRows;
  };
  for_sums_tiles<Halves>([&]<int Half, int Panel> {
    if (block.first_step == 0) return Unit::template zero<sums_tile(Half, Panel)>();
    Unit::template load<sums_tile(Half, Panel)>(corner(Half, Panel), pass.sums_stride * sizeof(float));
  });
  for (int step = 0; step < block.steps; ++step) {
    for_sums_tiles<Halves>([&]<int Half, int Panel> { step_tile<Unit, Layout::BF16, Half, Panel>(block, pass, step); });
  }
  for_sums_tiles<Halves>([&]<int Half, int Panel> {
    Unit::template store<sums_tile(Half, Panel)>(corner(Half, Panel), pass.sums_stride * sizeof(float));
  });
}

// Adds one group's integer sums to the float ones, a few rows at a time.
struct Scaling {
  const int32_t* exact = nullptr;
  const RowScale* row = nullptr;
  float* sums = nullptr;
  size_t sums_stride = 0;
  int rows_left = 0;

  void advance(int most_rows) {
    for (int i = 0; i < most_rows && rows_left > 0; ++i, --rows_left) {
      const float scale = row->scale;
      const int32_t correction = row->correction;
      ++row;
      for (int column = 0; column < kBlockColumns; ++column) {
        sums[column] = std::fma(static_cast<float>(exact[column] + correction), scale, sums[column]);
      }
      exact += kBlockColumns;
      sums += sums_stride;
    }
  }
};

// The vector units scale each group while the tiles multiply the next.
template <class Unit, int Halves>
void int8_pass(const Block& block, const Pass pass) {
  constexpr int kRowsPerProduct = kTileLines / (2 * kGroupSteps);
  alignas(kLineBytes) int32_t exact[2][kBlockRows * kBlockColumns];
  Scaling previous;
  for (int group = 0, step = 0; step < block.steps; ++group) {
    for_sums_tiles<Halves>([]<int Half, int Panel> { Unit::template zero<sums_tile(Half, Panel)>(); });
    for (const int end = std::min(step + kGroupSteps, block.steps); step < end; ++step) {
      for_sums_tiles<Halves>([&]<int Half, int Panel> {
        step_tile<Unit, Layout::Int8, Half, Panel>(block, pass, step);
        previous.advance(kRowsPerProduct);
      });
    }
    int32_t* const stored = exact[group % 2];
    for_sums_tiles<Halves>([=]<int Half, int Panel> {
      Unit::template store<sums_tile(Half, Panel)>(stored + Half * kTileLines * kBlockColumns + Panel * kPanelRows,
                                                   kBlockColumns * sizeof(int32_t));
    });
    previous.advance(kBlockRows);  // only a short last group leaves any
    previous = {stored, block.scales[group], pass.sums, pass.sums_stride, block.rows};
  }
  previous.advance(kBlockRows);
}

template <class Unit, Layout L, int Halves>
void run_pass(const Block& block, const Pass& pass) {
  if constexpr (L == Layout::Int8) {
    int8_pass<Unit, Halves>(block, pass);
  } else {
    bf16_pass<Unit, Halves>(block, pass);
  }
}

// Each sum takes its steps in the order of the inputs, whatever the other rows.
template <class Unit, Layout L>
void multiply(const Product& product) {
  const int rows = static_cast<int>(product.operands.size());
  const size_t panel_bytes = product.weights.shape.panel_bytes();
  const int steps = static_cast<int>(panel_bytes / kTileBytes);
  const int row_blocks = divide_up(rows, kBlockRows);
  if constexpr (L == Layout::Int8) std::fill_n(product.sums, rows * product.columns, 0.0F);

  Block block;
  for (; block.first_step < steps; block.first_step += kBlockSteps) {
    block.steps = std::min(kBlockSteps, steps - block.first_step);
    // The row blocks share the prefetching, so that memory works as steadily as the core.
    const int prefetched = block.first_step + block.steps < steps ? kTileLines : 0;
    for (int index = 0; index < row_blocks; ++index) {
      const int first_row = index * kBlockRows;
      const int count = std::min(kBlockRows, rows - first_row);
      if (std::exchange(block.rows, count) != count) Unit::configure(config_for(count));
      block.gather<L>(&product.operands[first_row]);
      for (int column = 0; column < product.columns; column += kBlockColumns) {
        const std::byte* panel =
            product.weights.panel_of(product.first_column + column) + block.first_step * kTileBytes;
        const Pass pass{.panels = {panel, panel + panel_bytes},
                        .sums = product.sums + first_row * product.columns + column,
                        .sums_stride = static_cast<size_t>(product.columns),
                        .first_prefetched = prefetched * index / row_blocks,
                        .last_prefetched = prefetched * (index + 1) / row_blocks};
        count > kTileLines ? run_pass<Unit, L, 2>(block, pass) : run_pass<Unit, L, 1>(block, pass);
      }
    }
  }
  // Otherwise every context switch would save the tiles, and the core could not sleep deeply.
  Unit::release();
  if constexpr (L == Layout::Int8) apply_weight_scales(product);
}

}  // namespace minke::cpu::amx
