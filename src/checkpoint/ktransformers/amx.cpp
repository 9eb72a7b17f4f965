// KTransformers' AMXINT8 and AMXINT4. An expert is cut along its inner width into parts that are quantised apart, so a
// part is some rows of gate and up and some columns of down. Neither their number nor the bit width is recorded.

#include "checkpoint/ktransformers/amx.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/split.h"
#include "checkpoint/quantised/module.h"

namespace minke::ktransformers {
namespace {

using quantised::Stored;

constexpr int kMaxParts = 1024;
constexpr int kMaxExtent = 1 << 20;

// A part is blocks of rows, each of blocks of columns, each of bands, each of tiles. A tile is [2][16 words][16 rows]
// words of four columns. At 4 bits it spans twice the columns, the later ones in the high nibbles.
constexpr int kBlockColumns = 3584;
constexpr int kBandRows = 32;
constexpr int kTileWords = 16;
constexpr int kTileBytes = kBandRows * kTileWords * 4;

struct PartShape {
  int rows = 0;
  int columns = 0;
  int bits = 0;

  int tile_columns() const { return kTileWords * 32 / bits; }
  int block_rows() const { return tile_columns(); }

  uint64_t band_offset(int band_row, int block_column) const {
    const uint64_t block_row = band_row / block_rows() * block_rows();
    const uint64_t width = std::min(kBlockColumns, columns - block_column);
    return (block_row * columns + block_column * block_rows() + (band_row - block_row) * width) * bits / 8;
  }

  bool operator==(const PartShape&) const = default;
};

struct Part {
  Stored weight, scales;
};

// Flipping the sign bit turns two's complement into an offset code.
void untile_row(const uint32_t* tile, int row, int bits, uint8_t* out) {
  const uint32_t* first = tile + row / 16 * 16 * kTileWords + row % 16;
  const auto store = [out](int place, uint32_t codes) { std::memcpy(out + 4 * place, &codes, 4); };
  if (bits == 8) {
    for (int word = 0; word < kTileWords; ++word) store(word, first[word * 16] ^ 0x80808080);
    return;
  }
  for (int word = 0; word < kTileWords; ++word) {
    const uint32_t codes = first[word * 16] ^ 0x88888888;
    store(word, codes & 0x0f0f0f0f);
    store(kTileWords + word, codes >> 4 & 0x0f0f0f0f);
  }
}

// Puts the part's rows from `begin` to `end` into `out`, from its row `out_row` on, as its group `group`.
void read_part(const Part& part, const PartShape& shape, int begin, int end, CodedRows& out, int out_row, int group) {
  const auto tiles = std::make_unique_for_overwrite<uint32_t[]>(kBandRows * kBlockColumns / 4);
  const size_t stride = out.columns;
  uint8_t* const codes = &out.codes[out_row * stride + group * shape.columns];
  for (int band = begin / kBandRows * kBandRows; band < end; band += kBandRows) {
    for (int block = 0; block < shape.columns; block += kBlockColumns) {
      const int count = std::min(kBlockColumns, shape.columns - block) / shape.tile_columns();
      part.weight.read(shape.band_offset(band, block) / 4, std::span(tiles.get(), count * kTileBytes / 4));
      for (int tile = 0; tile < count; ++tile) {
        uint8_t* const to = codes + block + tile * shape.tile_columns();
        for (int row = std::max(band, begin); row < std::min(band + kBandRows, end); ++row) {
          untile_row(&tiles[tile * kTileBytes / 4], row - band, shape.bits, to + (row - begin) * stride);
        }
      }
    }
  }
  // A 4-bit code stands for the high nibble of a byte.
  const float factor = shape.bits == 8 ? 1 : 16;
  const int groups = out.groups();
  for (const float scale : part.scales.numbers(begin, end - begin))
    out.scales[out_row++ * groups + group] = scale * factor;
}

Stored require(const TensorFiles& files, const std::string& name, std::string_view types) {
  const Stored tensor{&files, files.find(name)};
  if (!tensor) throw InputError("The converted experts lack {:.200}.", name).with_fix(kConvertAgain);
  tensor.expect_type(types);
  return tensor;
}

// Only the sizes of its two tensors tell.
PartShape shape_of(const Part& part, uint64_t columns) {
  const uint64_t rows = part.scales.size();
  for (const int bits : {8, 4}) {
    if (rows == 0 || rows > kMaxExtent || columns == 0 || columns > kMaxExtent) break;
    const PartShape shape{static_cast<int>(rows), static_cast<int>(columns), bits};
    const bool whole_tiles = rows % shape.block_rows() == 0 && columns % shape.tile_columns() == 0;
    if (whole_tiles && part.weight->bytes == rows * columns * bits / 8) return shape;
  }
  throw InputError("Tensor {:.200} has {} bytes, which is no AMXINT8 or AMXINT4 matrix of {} by {}.", part.weight->name,
                   part.weight->bytes, rows, columns)
      .with_fix(kConvertAgain);
}

// An expert is blk.<layer>.ffn_<projection>_exps.<index>.numa.<part>.{weight,scale}.
struct Expert {
  std::string_view layer, index;

  Part part(const TensorFiles& files, std::string_view projection, int number) const {
    const std::string stem = fmt::format("blk.{}.ffn_{}_exps.{}.numa.{}", layer, projection, index, number);
    return {require(files, stem + ".weight", "I8 U8"), require(files, stem + ".scale", "F32")};
  }

  ViewedTensor matrix(const TensorFiles& files, std::string_view projection, int part_count) const {
    const bool down = projection == "down";
    // One projection's inputs are the other's outputs.
    const uint64_t columns = part(files, down ? "gate" : "down", 0).scales.size();
    std::vector<Part> parts;
    PartShape shape;
    for (int number = 0; number < part_count; ++number) {
      const PartShape own = shape_of(parts.emplace_back(part(files, projection, number)), columns);
      if (number > 0 && own != shape) {
        throw InputError("Tensor {:.200} differs in size from the other parts of its matrix.",
                         parts.back().weight->name)
            .with_fix(kConvertAgain);
      }
      shape = own;
    }

    const auto read = [parts, shape, down](int first_row, CodedRows& out) {
      for (int number = 0; number < std::ssize(parts); ++number) {
        const int top = down ? 0 : number * shape.rows;
        const int begin = std::max(first_row, top);
        const int end = std::min(first_row + out.rows, top + shape.rows);
        if (begin < end)
          read_part(parts[number], shape, begin - top, end - top, out, begin - first_row, down ? number : 0);
      }
    };
    return {.info = {.name = fmt::format("model.layers.{}.mlp.experts.{}.{}_proj.weight", layer, index, projection),
                     .dtype = DType::Coded,
                     .dtype_name = shape.bits == 8 ? "AMXINT8" : "AMXINT4",
                     .shape = {shape.rows * (down ? 1 : part_count), shape.columns * (down ? part_count : 1)},
                     .bytes = part_count * (parts[0].weight->bytes + parts[0].scales->bytes),
                     .coding = {.bits = shape.bits, .zero = 1 << (shape.bits - 1), .group = shape.columns}},
            .read_codes = read};
  }
};

}  // namespace

std::unique_ptr<TensorFiles> open_amx_experts(std::shared_ptr<const TensorFiles> stored) {
  std::vector<Expert> experts;
  int part_count = 0;
  for (const TensorInfo& tensor : stored->tensors()) {
    const std::vector<std::string_view> words = split_any(tensor.name, ".");
    if (words.size() != 7 || words[0] != "blk" || words[4] != "numa") continue;
    int part = 0;
    std::from_chars(words[5].begin(), words[5].end(), part);
    part_count = std::max(part_count, std::clamp(part, 0, kMaxParts - 1) + 1);
    if (words[2] == "ffn_gate_exps" && words[5] == "0" && words[6] == "weight") experts.push_back({words[1], words[3]});
  }
  std::vector<ViewedTensor> matrices;
  for (const Expert& expert : experts) {
    for (const char* projection : {"gate", "up", "down"})
      matrices.push_back(expert.matrix(*stored, projection, part_count));
  }
  return make_view(std::move(matrices), {std::move(stored)});
}

}  // namespace minke::ktransformers
