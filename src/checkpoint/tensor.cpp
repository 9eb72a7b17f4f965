#include "checkpoint/tensor.h"

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "base/half.h"

namespace minke {

void TensorFiles::read_codes(const TensorInfo& tensor, int, int, CodedRows&) const {
  throw std::logic_error(tensor.name + " is not quantised.");
}

void TensorFiles::read_floats(const TensorInfo& tensor, uint64_t first, std::span<float> out) const {
  if (tensor.dtype == DType::Coded) {
    const uint64_t columns = tensor.shape.back();
    CodedRows rows;
    read_codes(tensor, static_cast<int>(first / columns), static_cast<int>(out.size() / columns), rows);
    return rows.dequantise(out);
  }
  const uint64_t offset = first * element_bytes(tensor.dtype);
  if (tensor.dtype == DType::F32) return read(tensor, offset, std::as_writable_bytes(out));

  const auto buffer = std::make_unique_for_overwrite<uint16_t[]>(out.size());
  const std::span halves(buffer.get(), out.size());
  read(tensor, offset, std::as_writable_bytes(halves));
  if (tensor.dtype == DType::BF16) {
    std::ranges::transform(halves, out.begin(), [](uint16_t bits) { return from_bf16(bits); });
  } else {
    std::ranges::transform(halves, out.begin(), [](uint16_t bits) { return from_f16(bits); });
  }
}

}  // namespace minke
