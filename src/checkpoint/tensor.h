#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/coding.h"

namespace minke {

// `Coded` is a quantised matrix, which may be several tensors in its file. `Other` is a type that minke cannot compute
// with; TensorInfo::dtype_name says which.
enum class DType { F32, F16, BF16, Coded, Other };

constexpr size_t element_bytes(DType dtype) { return dtype == DType::F32 ? 4 : 2; }

struct TensorInfo {
  std::string name;
  DType dtype = DType::Other;
  std::string dtype_name;
  std::vector<int64_t> shape;
  uint32_t file = 0;    // which of the checkpoint's files
  uint64_t offset = 0;  // of the first byte in that file
  uint64_t bytes = 0;
  Coding coding;             // if it is Coded
  bool dequantised = false;  // F32 that is worked out from a file's codes
};

// The tensors of a checkpoint, whatever its file format. Opening one reads and checks the headers only.
class TensorFiles {
 public:
  virtual ~TensorFiles() = default;

  virtual std::span<const TensorInfo> tensors() const = 0;
  virtual const TensorInfo* find(std::string_view name) const = 0;

  // Copies from `offset` bytes into the tensor. Thread-safe. Nothing is mapped, so a file that shrinks gives an
  // InputError and the source never counts as resident memory.
  virtual void read(const TensorInfo& tensor, uint64_t offset, std::span<std::byte> out) const = 0;

  // Takes the place of read() for a Coded tensor, and reshapes `out`. Thread-safe.
  virtual void read_codes(const TensorInfo& tensor, int first_row, int rows, CodedRows& out) const;

  // Of any type but Other. `first` counts elements, and a Coded tensor is read in whole rows.
  void read_floats(const TensorInfo& tensor, uint64_t first, std::span<float> out) const;
};

}  // namespace minke
