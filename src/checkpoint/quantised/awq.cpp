// AWQ's GEMM packing: W = (code - zero point) * scale, with every tensor transposed. A word of qweight [K, N/8] or
// qzeros [K/group, N/8] holds eight rows' nibbles, the even rows first.

#include <algorithm>
#include <mutex>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/quantised/formats.h"

namespace minke::quantised {
namespace {

constexpr int kWordRows = 8;

int shift_of(int row) { return row % 2 * 16 + row % kWordRows / 2 * 4; }

struct Parts {
  Stored weight, zeros, scales;
};

struct Contents {
  std::once_flag read;
  std::unique_ptr<uint32_t[]> words;
  std::vector<uint32_t> zeros;
  std::vector<float> scales;
};

void transpose(const Contents& stored, size_t all_rows, int first_row, CodedRows& out) {
  const size_t stride = all_rows / kWordRows;
  const size_t columns = out.columns;
  const size_t groups = out.groups();
  const size_t first_word = first_row / kWordRows;
  const size_t words = divide_up(first_row + out.rows, kWordRows) - first_word;

  std::vector<uint32_t> lines(words * columns);
  for (size_t column = 0; column < columns; ++column) {
    const uint32_t* from = &stored.words[column * stride + first_word];
    for (size_t word = 0; word < words; ++word) lines[word * columns + column] = from[word];
  }
  for (int i = 0; i < out.rows; ++i) {
    const int row = first_row + i;
    const int shift = shift_of(row);
    const uint32_t* line = &lines[(row / kWordRows - first_word) * columns];
    uint8_t* codes = &out.codes[i * columns];
    for (size_t column = 0; column < columns; ++column) codes[column] = line[column] >> shift & 15;
    for (size_t group = 0; group < groups; ++group) {
      const int zero = static_cast<int>(stored.zeros[group * stride + row / kWordRows] >> shift & 15);
      const float scale = stored.scales[group * all_rows + row];
      out.scales[i * groups + group] = scale;
      out.offsets[i * groups + group] = static_cast<float>(out.coding.zero - zero) * scale;
    }
  }
}

}  // namespace

// A row is scattered over its whole tensor, so the threads that load a matrix share one reading of it.
class AwqFormat::Cache {
 public:
  std::shared_ptr<const Contents> get(const Parts& parts, int rows) {
    const std::shared_ptr<Contents> contents = claim(parts, rows);
    std::call_once(contents->read, [&] {
      contents->words = std::make_unique_for_overwrite<uint32_t[]>(parts.weight.size());
      parts.weight.read(0, std::span(contents->words.get(), parts.weight.size()));
      contents->zeros = parts.zeros.elements<uint32_t>(0, parts.zeros.size());
      contents->scales = parts.scales.numbers(0, parts.scales.size());
    });
    return contents;
  }

 private:
  // Far more than there are threads.
  static constexpr uint64_t kIdleReads = 2048;

  struct Entry {
    std::shared_ptr<Contents> contents = std::make_shared<Contents>();
    int64_t rows_read = 0;
    uint64_t last_read = 0;
  };

  // A matrix leaves once all its rows have been read, or else when nobody has read it for long.
  std::shared_ptr<Contents> claim(const Parts& parts, int rows) {
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries_[parts.weight.info];
    std::shared_ptr<Contents> contents = entry.contents;
    entry.last_read = ++reads_;
    entry.rows_read += rows;
    if (entry.rows_read >= parts.scales->shape[1]) entries_.erase(parts.weight.info);
    std::erase_if(entries_, [&](const auto& other) { return other.second.last_read + kIdleReads < reads_; });
    return contents;
  }

  std::mutex mutex_;
  std::map<const TensorInfo*, Entry> entries_;
  uint64_t reads_ = 0;
};

AwqFormat::AwqFormat(const Scheme& scheme) : scheme_(scheme), cache_(std::make_shared<Cache>()) {}

ViewedTensor AwqFormat::matrix(const Module& module) const {
  if (scheme_.method != "awq") {
    throw InputError("Tensor {:.200} is packed for AWQ or GPTQ, and config.json does not say that it is AWQ.",
                     module.weight()->name)
        .with_fix("use the config.json that came with the weights.");
  }
  const Parts parts{module.weight(), module.require("qzeros", "I32"), module.require("scales", "F32 F16 BF16")};
  parts.weight.expect_type("I32");
  const int rows = module.extent(1) * kWordRows;
  const int columns = module.extent(0);
  const Coding coding = Encoding{.bits = 4, .block = scheme_.blocks.front(), .zero_points = true}.coding(columns);
  const int groups = divide_up(columns, coding.group);
  parts.scales.expect_shape({groups, rows});
  parts.zeros.expect_shape({groups, rows / kWordRows});

  return module.matrix("AWQ", rows, columns, coding, [parts, rows, cache = cache_](int first_row, CodedRows& out) {
    transpose(*cache->get(parts, out.rows), rows, first_row, out);
  });
}

}  // namespace minke::quantised
