#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "checkpoint/tensor.h"

namespace minke::gguf {

// One of the ways in which GGUF stores a tensor: rows of whole blocks, each of `numbers` numbers in `bytes` bytes.
struct Type {
  uint32_t id;
  std::string_view name;
  int numbers;
  int bytes;
  DType dtype;
  Coding coding;
  // If the type is Coded: fills `out`, which has been reshaped, from the blocks of its rows.
  void (*decode)(const uint8_t* blocks, CodedRows& out) = nullptr;
};

// Null unless minke reads that type.
const Type* find_type(uint32_t id);

// Of any type, for messages.
std::string type_name(uint32_t id);
std::string readable_type_names();

}  // namespace minke::gguf
