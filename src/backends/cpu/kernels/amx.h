#pragma once

#include <span>

#include "backends/cpu/kernels/product.h"

// Products on Intel's tile unit. Only acquire() may be called on a CPU without it.
namespace minke::cpu::amx {

// Asks Linux to let this process use the unit, and returns whether it is there and may be used.
bool acquire();

// Gives the same bits as the vector kernels.
void multiply_int8(const Product& product);

void prepare_bf16(std::span<const float> row, std::byte* operand);
void multiply_bf16(const Product& product);

}  // namespace minke::cpu::amx
