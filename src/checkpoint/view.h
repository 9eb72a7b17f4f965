#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "checkpoint/tensor.h"

namespace minke {

// A tensor and the way to read it, which must be thread-safe.
struct ViewedTensor {
  using ByteReader = std::function<void(uint64_t offset, std::span<std::byte> out)>;
  using CodeReader = std::function<void(int first_row, CodedRows& out)>;  // `out` has its shape

  TensorInfo info;
  ByteReader read;
  CodeReader read_codes;  // instead, if it is Coded
};

// A tensor of other files, as it is.
ViewedTensor passed_on(const TensorFiles& files, const TensorInfo& tensor);

// Presents the tensors as a checkpoint, and keeps alive the files that they read from. Throws an InputError if two
// have one name.
std::unique_ptr<TensorFiles> make_view(std::vector<ViewedTensor> tensors,
                                       std::vector<std::shared_ptr<const TensorFiles>> sources);

}  // namespace minke
