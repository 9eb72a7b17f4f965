#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/coding.h"
#include "checkpoint/config.h"

namespace minke {

inline constexpr const char* kReadableFormats =
    "use an FP8, W8A8, AWQ or 4-bit compressed-tensors checkpoint, or the unquantised one.";

// The numbers of a matrix that share a scale.
struct Block {
  int rows = 1;
  std::optional<int> columns;  // or all of them

  int group(int matrix_columns) const { return columns.value_or(matrix_columns); }
};

// How a safetensors checkpoint quantises a matrix, whatever its size.
struct Encoding {
  int bits = 8;
  bool fp8 = false;
  Block block;
  Coding::Scales scales = Coding::Scales::F32;
  bool zero_points = false;

  Coding coding(int columns) const;
};

// What a config says of its checkpoint's quantisation.
struct Scheme {
  std::string method;         // empty if it says nothing
  std::string flag_values;    // of --quantization that name it, separated by spaces
  std::vector<Block> blocks;  // that its matrices may have
  std::function<std::optional<Encoding>(std::string_view module)> encoding_of;

  // msModelSlim gives norms and projections biases that their architecture lacks.
  bool adds_biases() const { return method == "modelslim"; }

  // What a matrix is likely to be where there are no files to say. Nothing if it is not quantised.
  std::optional<Coding> assumed_coding(std::string_view tensor, int columns) const;
};

// Throws an InputError that names a method, format or label which minke does not read.
Scheme read_scheme(const Config& config);

// Whether a tensor is a scale or offset of activations or of the KV cache. minke finds its own.
bool is_activation_scale(std::string_view tensor);

inline bool is_routed_expert(std::string_view name) { return name.contains(".mlp.experts."); }

}  // namespace minke
