#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "checkpoint/quantised/scheme.h"
#include "checkpoint/view.h"

namespace minke::quantised {

// Which of the stored tensors have become part of another.
class Claims {
 public:
  explicit Claims(const TensorFiles& files) : files_(files), claimed_(files.tensors().size()) {}

  const TensorFiles& files() const { return files_; }
  bool has(const TensorInfo& tensor) const { return claimed_[&tensor - files_.tensors().data()]; }
  void add(const TensorInfo& tensor) { claimed_[&tensor - files_.tensors().data()] = true; }

 private:
  const TensorFiles& files_;
  std::vector<bool> claimed_;
};

// One stored tensor. Indices count its elements.
struct Stored {
  const TensorFiles* files = nullptr;
  const TensorInfo* info = nullptr;

  explicit operator bool() const { return info != nullptr; }
  const TensorInfo* operator->() const { return info; }

  template <class T>
  void read(uint64_t first, std::span<T> out) const {
    files->read(*info, first * sizeof(T), std::as_writable_bytes(out));
  }

  template <class T>
  std::vector<T> elements(uint64_t first, size_t count) const {
    std::vector<T> out(count);
    read(first, std::span(out));
    return out;
  }

  // Of any of the kNumberTypes. Throws an InputError if one is not finite.
  void read_numbers(uint64_t first, std::span<float> out) const;
  std::vector<float> numbers(uint64_t first, size_t count) const;
  uint64_t size() const;

  // These throw an InputError unless it is so.
  void expect_type(std::string_view types) const;
  void expect_shape(const std::vector<int64_t>& shape) const;
  void expect_size(uint64_t elements) const;
};

inline constexpr std::string_view kScaleTypes = "F32 F16 BF16 F8_E8M0";
inline constexpr std::string_view kNumberTypes = "F32 F16 BF16 F8_E8M0 I8 I32 I64";

// Fills [row][group] from that row on.
using ScaleReader = std::function<void(int first_row, std::span<float> out)>;

// Reads a tensor that has a number for each block of a matrix, repeating it for each of the block's rows.
ScaleReader block_reader(Stored tensor, Block block, int columns);

// The stored tensors of one projection, such as model.layers.0.mlp.up_proj.
class Module {
 public:
  // `weight` is the tensor that holds its codes.
  Module(Claims& claims, const TensorInfo& weight);

  std::string_view path() const { return path_; }
  Stored weight() const { return weight_; }
  // Of the weight as it is stored. Throws an InputError unless that is a matrix of a possible size.
  int extent(int axis) const;

  Stored find(std::string_view leaf) const;
  // These also check its type, and hide it from the view.
  Stored take(std::string_view leaf, std::string_view types) const;
  Stored require(std::string_view leaf, std::string_view types) const;

  // The block that gives a matrix this many scales: one that the scheme declares, a row or the whole.
  Block block_of(Stored scales, int rows, int columns, const Scheme& scheme) const;

  ViewedTensor matrix(std::string_view format, int rows, int columns, const Coding& coding,
                      ViewedTensor::CodeReader reader) const;

 private:
  Claims& claims_;
  Stored weight_;
  std::string_view path_;
  mutable uint64_t bytes_;  // of the tensors taken
};

[[noreturn]] void refuse_non_finite(std::string_view tensor);

// Of scales that are stored in this type.
Coding::Scales scales_type(Stored scales);

}  // namespace minke::quantised
