// FP8 and int8 matrices, which hold a byte per number: W = (code - zero point) * scale.

#include <algorithm>

#include "base/error.h"
#include "base/sample.h"
#include "checkpoint/quantised/formats.h"

namespace minke::quantised {
namespace {

constexpr size_t kSampledOffsets = 256;
constexpr std::string_view kOffsetTypes = "F32 F16 BF16 I8";

bool all_zero(std::span<const float> numbers) {
  return std::ranges::all_of(numbers, [](float number) { return number == 0; });
}

// Symmetric exports store offsets too, all zero. Reading every one would take too long for a plan, so a sample decides
// and the rest are checked as they load.
bool offsets_matter(const TensorFiles& files) {
  std::vector<Stored> offsets;
  for (const TensorInfo& tensor : files.tensors()) {
    const bool unpacked = tensor.dtype != DType::Other || tensor.dtype_name == "I8";
    if (unpacked && (tensor.name.ends_with(".weight_offset") || tensor.name.ends_with(".weight_zero_point"))) {
      offsets.push_back({&files, &tensor});
    }
  }
  return std::ranges::any_of(spread_sample(offsets, kSampledOffsets), [](Stored tensor) {
    return !all_zero(tensor.numbers(0, std::min<uint64_t>(tensor.size(), 1024)));
  });
}

void check_fp8(std::span<const uint8_t> codes, std::string_view name) {
  uint8_t largest = 0;
  for (const uint8_t code : codes) largest = std::max<uint8_t>(largest, code & 0x7f);
  if (largest == 0x7f) refuse_non_finite(name);
}

void apply_zero_points(const ScaleReader& zero_points, int first_row, std::string_view name, CodedRows& out) {
  std::vector<float> zeros(out.scales.size());
  zero_points(first_row, zeros);
  if (!out.coding.offsets && !all_zero(zeros)) {
    throw InputError("Tensor {:.200} has zero points, unlike the rest of the checkpoint.", name)
        .with_fix("quantise every tensor symmetrically, or every tensor asymmetrically.");
  }
  for (size_t i = 0; i < out.offsets.size(); ++i) out.offsets[i] = -zeros[i] * out.scales[i];
}

}  // namespace

ByteFormats::ByteFormats(const TensorFiles& files, const Scheme& scheme)
    : scheme_(scheme), offsets_matter_(offsets_matter(files)) {}

ViewedTensor ByteFormats::matrix(const Module& module) const {
  const Stored weight = module.weight();
  const int rows = module.extent(0);
  const int columns = module.extent(1);
  Encoding encoding{.fp8 = weight->dtype_name == "F8_E4M3"};

  ScaleReader read_scales = modelslim_static_scales(module);
  // Despite its name, the inverse is multiplied by too.
  Stored scales = module.take("weight_scale_inv", kScaleTypes);
  if (!scales && (!read_scales || module.find("weight_scale"))) scales = module.require("weight_scale", kScaleTypes);
  if (scales) {
    encoding.block = module.block_of(scales, rows, columns, scheme_);
    encoding.scales = scales_type(scales);
    read_scales = block_reader(scales, encoding.block, columns);
  }

  ScaleReader read_zeros;
  Stored zeros = module.take("weight_offset", kOffsetTypes);
  if (!zeros && !encoding.fp8) zeros = module.take("weight_zero_point", kOffsetTypes);
  if (zeros) {
    zeros.expect_size(scales ? scales.size() : rows);
    read_zeros = block_reader(zeros, encoding.block, columns);
    encoding.zero_points = offsets_matter_;
  }

  const auto read = [weight, read_scales, read_zeros](int first_row, CodedRows& out) {
    weight.read(uint64_t{1} * first_row * out.columns, std::span(out.codes));
    if (out.coding.levels == Coding::Levels::E4m3) {
      check_fp8(out.codes, weight->name);
    } else {
      for (uint8_t& code : out.codes) code ^= 0x80;
    }
    read_scales(first_row, out.scales);
    if (read_zeros) apply_zero_points(read_zeros, first_row, weight->name, out);
  };
  return module.matrix(weight->dtype_name, rows, columns, encoding.coding(columns), read);
}

}  // namespace minke::quantised
