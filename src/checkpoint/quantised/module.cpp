#include "checkpoint/quantised/module.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/ranges.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/split.h"

namespace minke::quantised {
namespace {

constexpr int64_t kMaxExtent = 1 << 24;
constexpr const char* kSameExport = "check that config.json and all the shards are of the same checkpoint.";

float from_e8m0(uint8_t bits) { return bits == 0xff ? NAN : std::ldexp(1.0F, bits - 127); }

}  // namespace

void Stored::read_numbers(uint64_t first, std::span<float> out) const {
  if (info->dtype != DType::Other) {
    files->read_floats(*info, first, out);
  } else if (info->dtype_name == "F8_E8M0") {
    std::ranges::transform(elements<uint8_t>(first, out.size()), out.begin(), from_e8m0);
  } else if (info->dtype_name == "I8") {
    std::ranges::copy(elements<int8_t>(first, out.size()), out.begin());
  } else if (info->dtype_name == "I32") {
    std::ranges::copy(elements<int32_t>(first, out.size()), out.begin());
  } else {
    std::ranges::copy(elements<int64_t>(first, out.size()), out.begin());
  }
  if (!std::ranges::all_of(out, [](float number) { return std::isfinite(number); })) refuse_non_finite(info->name);
}

std::vector<float> Stored::numbers(uint64_t first, size_t count) const {
  std::vector<float> out(count);
  read_numbers(first, out);
  return out;
}

uint64_t Stored::size() const { return std::reduce(info->shape.begin(), info->shape.end(), 1ULL, std::multiplies()); }

void Stored::expect_type(std::string_view types) const {
  if (list_contains(types, info->dtype_name)) return;
  throw InputError("Tensor {:.200} is stored as {:.40}, and minke reads it as {}.", info->name, info->dtype_name,
                   fmt::join(split_any(types, " "), " or "))
      .with_fix(kReadableFormats);
}

void Stored::expect_shape(const std::vector<int64_t>& shape) const {
  if (info->shape == shape) return;
  throw InputError("Tensor {:.200} has shape {:.80}, but its matrix calls for {}.", info->name,
                   fmt::to_string(info->shape), shape)
      .with_fix(kSameExport);
}

void Stored::expect_size(uint64_t elements) const {
  if (size() != elements) expect_shape({static_cast<int64_t>(elements)});
}

ScaleReader block_reader(Stored tensor, Block block, int columns) {
  const size_t groups = divide_up(columns, block.group(columns));
  return [tensor, groups, block_rows = block.rows](int first_row, std::span<float> out) {
    if (block_rows == 1) return tensor.read_numbers(first_row * groups, out);
    for (size_t row = 0; row < out.size() / groups; ++row) {
      const std::span<float> scales = out.subspan(row * groups, groups);
      if (row == 0 || (first_row + row) % block_rows == 0) {
        tensor.read_numbers((first_row + row) / block_rows * groups, scales);
      } else {
        std::copy_n(scales.data() - groups, groups, scales.data());
      }
    }
  };
}

Module::Module(Claims& claims, const TensorInfo& weight)
    : claims_(claims),
      weight_{&claims.files(), &weight},
      path_(std::string_view(weight.name).substr(0, weight.name.rfind('.'))),
      bytes_(weight.bytes) {
  claims_.add(weight);
}

int Module::extent(int axis) const {
  const std::vector<int64_t>& shape = weight_->shape;
  if (shape.size() == 2 && shape[axis] >= 1 && shape[axis] <= kMaxExtent) return static_cast<int>(shape[axis]);
  throw InputError("Tensor {:.200} is quantised and has shape {:.80}, which is not that of a matrix.", weight_->name,
                   fmt::to_string(shape));
}

Stored Module::find(std::string_view leaf) const {
  return {weight_.files, weight_.files->find(fmt::format("{}.{}", path_, leaf))};
}

Stored Module::take(std::string_view leaf, std::string_view types) const {
  const Stored tensor = find(leaf);
  if (!tensor) return tensor;
  tensor.expect_type(types);
  claims_.add(*tensor.info);
  bytes_ += tensor->bytes;
  return tensor;
}

Stored Module::require(std::string_view leaf, std::string_view types) const {
  if (const Stored tensor = take(leaf, types)) return tensor;
  throw InputError("Tensor {:.200} is stored as {}, and the checkpoint has no {} for it.", weight_->name,
                   weight_->dtype_name, leaf)
      .with_fix(kSameExport);
}

Block Module::block_of(Stored scales, int rows, int columns, const Scheme& scheme) const {
  for (const Block& block : scheme.blocks) {
    const std::vector<int64_t> shape{divide_up(rows, block.rows), divide_up(columns, block.group(columns))};
    if (scales->shape == shape) return block;
  }
  if (scales.size() == 1) return {.rows = rows};
  if (scales.size() == static_cast<uint64_t>(rows) && scales->shape[0] == rows) return {};
  throw InputError(
      "Tensor {:.200} has shape {:.80}, which fits no block or group size that config.json gives for a "
      "matrix of {} by {}.",
      scales->name, fmt::to_string(scales->shape), rows, columns)
      .with_fix(kSameExport);
}

ViewedTensor Module::matrix(std::string_view format, int rows, int columns, const Coding& coding,
                            ViewedTensor::CodeReader reader) const {
  return {.info = {.name = fmt::format("{}.weight", path_),
                   .dtype = DType::Coded,
                   .dtype_name = std::string(format),
                   .shape = {rows, columns},
                   .bytes = bytes_,
                   .coding = coding},
          .read_codes = std::move(reader)};
}

void refuse_non_finite(std::string_view tensor) {
  throw InputError("Tensor {:.200} holds a number that is not finite.", tensor)
      .with_fix("download the checkpoint again.");
}

Coding::Scales scales_type(Stored scales) {
  if (scales->dtype == DType::F32) return Coding::Scales::F32;
  return scales->dtype == DType::F16 ? Coding::Scales::F16 : Coding::Scales::BF16;
}

}  // namespace minke::quantised
