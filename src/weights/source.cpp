#include "weights/source.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "base/random.h"
#include "weights/packed.h"
#include "weights/quantise.h"

namespace minke {
namespace {

class CheckpointWeights final : public WeightSource {
 public:
  explicit CheckpointWeights(const TensorFiles& files) : files_(files) {}

  void read_codes(const Weight& weight, int matrix, int first_row, int rows, CodedRows& out) const override {
    if (weight.format.rotated) return WeightSource::read_codes(weight, matrix, first_row, rows, out);
    const WeightPart* part = weight.matrices[matrix].data();
    for (; first_row >= part->rows; ++part) first_row -= part->rows;
    files_.read_codes(*files_.find(part->tensor), part->first_row + first_row, std::min(rows, part->rows - first_row),
                      out);
  }

 private:
  void read_tensor(WeightKind, const WeightPart& part, uint64_t first, std::span<float> out) const override {
    files_.read_floats(*files_.find(part.tensor), first, out);
  }

  const TensorFiles& files_;
};

class DummyWeights final : public WeightSource {
  void read_tensor(WeightKind kind, const WeightPart& part, uint64_t first, std::span<float> out) const override {
    // Small embeddings would drown in the first layer's output, and every token would choose the same experts.
    const float deviation = kind == WeightKind::Embedding ? 1.0F : 0.02F;
    const float mean = kind == WeightKind::Norm ? 1.0F : 0.0F;
    // The sum of eight random bytes is close enough to normal.
    const float scale = deviation / std::sqrt(8 * (256 * 256 - 1) / 12.0F);
    const uint64_t seed = std::hash<std::string>{}(part.tensor);
    for (size_t i = 0; i < out.size(); ++i) {
      const uint64_t bytes = random_bits(seed, first + i);
      const uint64_t pairs = (bytes & 0x00ff00ff00ff00ff) + (bytes >> 8 & 0x00ff00ff00ff00ff);
      const int sum = static_cast<int>(pairs * 0x0001000100010001 >> 48);
      out[i] = mean + scale * static_cast<float>(sum - 4 * 255);
    }
  }
};

class UnitWeights final : public WeightSource {
  void read_tensor(WeightKind kind, const WeightPart& part, uint64_t first, std::span<float> out) const override {
    const uint64_t seed = std::hash<std::string>{}(part.tensor);
    const float scale = is_vector(kind) ? 0.3F : 1 / std::sqrt(static_cast<float>(part.shape.back()));
    const float mean = kind == WeightKind::Norm ? 1 : 0;
    for (float& value : out) value = mean + scale * unit_random(seed, first++);
  }
};

}  // namespace

void WeightSource::read(const Weight& weight, int matrix, int first_row, std::span<float> out) const {
  const size_t columns = weight.columns;
  if (weight.transposed) {
    const WeightPart& part = weight.matrices[matrix].front();
    std::vector<float> block(columns * weight.rows);
    read_tensor(weight.kind, part, uint64_t{1} * part.first_row * weight.rows, block);
    for (size_t row = 0; row < out.size() / columns; ++row) {
      for (size_t i = 0; i < columns; ++i) out[row * columns + i] = block[i * weight.rows + first_row + row];
    }
    return;
  }
  for (const WeightPart& part : weight.matrices[matrix]) {
    const int skipped = std::min(first_row, part.rows);
    const size_t count = std::min(out.size(), (part.rows - skipped) * columns);
    if (count > 0) read_tensor(weight.kind, part, (part.first_row + skipped) * columns, out.first(count));
    out = out.subspan(count);
    first_row -= skipped;
  }
}

void WeightSource::read_codes(const Weight& weight, int matrix, int first_row, int rows, CodedRows& out) const {
  const size_t columns = weight.columns;
  std::vector<float> numbers(rows * columns);
  read(weight, matrix, first_row, numbers);
  out.reshape(weight.format.coding, rows, PackedShape::of(weight).padded_columns());
  std::vector<float> padded(out.columns);
  for (int row = 0; row < rows; ++row) {
    std::fill(std::copy_n(&numbers[row * columns], columns, padded.begin()), padded.end(), 0.0F);
    if (weight.format.rotated) int8::rotate_row(padded);
    quantise(padded, out, row);
  }
}

std::unique_ptr<WeightSource> checkpoint_weights(const TensorFiles& files) {
  return std::make_unique<CheckpointWeights>(files);
}

std::unique_ptr<WeightSource> dummy_weights() { return std::make_unique<DummyWeights>(); }

float unit_random(uint64_t seed, uint64_t index) {
  return static_cast<float>((random_fraction(seed, index) - 0.5) * std::sqrt(12));
}

const WeightSource& unit_weights() {
  static const UnitWeights weights;
  return weights;
}

}  // namespace minke
