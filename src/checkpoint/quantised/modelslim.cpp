// What Ascend's msModelSlim adds to plain int8. Its static W8A8 computes
//
//   y = (q . round(x / input_scale + input_offset) + quant_bias) * deq_scale
//
// which, but for rounding x, is a product with the scales deq_scale / input_scale, plus the bias
// (quant_bias + input_offset * the row's sum of q) * deq_scale.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "base/split.h"
#include "checkpoint/quantised/formats.h"

namespace minke::quantised {
namespace {

constexpr int kSampledRows = 8;
constexpr std::string_view kFusedProjections = "q_proj k_proj v_proj q_a_proj kv_a_proj_with_mqa";

// Float16 models keep the float32's bits in the low half of an I64.
void read_deq_scales(Stored tensor, int first_row, std::span<float> out) {
  if (tensor->dtype != DType::Other) return tensor.read_numbers(first_row, out);
  std::ranges::transform(tensor.elements<uint64_t>(first_row, out.size()), out.begin(),
                         [](uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); });
}

Stored require_deq_scales(const Module& module) {
  const Stored scales = module.require("deq_scale", "F32 F16 BF16 I64 U64");
  scales.expect_size(module.extent(0));
  return scales;
}

Stored require_input_constant(const Module& module, std::string_view leaf) {
  const Stored tensor = module.require(leaf, kNumberTypes);
  tensor.expect_size(1);
  return tensor;
}

struct FoldedBias {
  Stored weight, quant_bias, deq_scales, input_offset;

  float of_row(int row) const {
    const auto codes = weight.elements<int8_t>(row * weight->shape[1], weight->shape[1]);
    const double correction = input_offset.numbers(0, 1)[0] * 1.0 * std::reduce(codes.begin(), codes.end(), 0L);
    const double steps = quant_bias.elements<int32_t>(row, 1)[0] + correction;
    // What is left of no bias after the export's rounding, to float32 and then to a whole number.
    if (std::abs(steps) <= 0.5 + std::abs(correction) * 0x1p-23) return 0;
    float scale = 0;
    read_deq_scales(deq_scales, row, {&scale, 1});
    return static_cast<float>(steps * scale);
  }
};

ViewedTensor bias_of(std::string_view module, int64_t rows, ViewedTensor::ByteReader read) {
  return {.info = {.name = fmt::format("{}.bias", module),
                   .dtype = DType::F32,
                   .dtype_name = "F32",
                   .shape = {rows},
                   .bytes = rows * sizeof(float)},
          .read = std::move(read)};
}

}  // namespace

ScaleReader modelslim_static_scales(const Module& module) {
  if (!module.find("deq_scale")) return nullptr;
  const Stored deq_scales = require_deq_scales(module);
  return
      [deq_scales, input_scale = require_input_constant(module, "input_scale")](int first_row, std::span<float> out) {
        read_deq_scales(deq_scales, first_row, out);
        const float divisor = input_scale.numbers(0, 1)[0];
        for (float& scale : out) {
          scale /= divisor;
          if (!std::isfinite(scale)) refuse_non_finite(deq_scales->name);
        }
      };
}

std::optional<ViewedTensor> folded_bias(const Module& module) {
  const Stored quant_bias = module.take("quant_bias", "I32");
  if (!quant_bias || module.find("bias")) return std::nullopt;
  const int rows = module.extent(0);
  quant_bias.expect_size(rows);
  const FoldedBias folded{module.weight(), quant_bias, require_deq_scales(module),
                          require_input_constant(module, "input_offset")};
  bool any = false;
  for (int sample = 0; sample < kSampledRows && !any; ++sample) any = folded.of_row(sample * rows / kSampledRows) != 0;
  if (!any) return std::nullopt;

  return bias_of(module.path(), rows, [folded](uint64_t offset, std::span<std::byte> out) {
    std::vector<float> numbers(out.size() / sizeof(float));
    for (int row = static_cast<int>(offset / sizeof(float)); float& number : numbers) number = folded.of_row(row++);
    std::ranges::copy(std::as_bytes(std::span(numbers)), out.begin());
  });
}

void complete_fused_biases(std::vector<ViewedTensor>& tensors) {
  std::unordered_set<std::string> biased;
  std::vector<std::pair<std::string, int64_t>> fused;
  for (const ViewedTensor& tensor : tensors) {
    const std::string& name = tensor.info.name;
    const std::string module = name.substr(0, name.rfind('.'));
    if (name.ends_with(".bias")) biased.insert(module);
    const bool matrix = name.ends_with(".weight") && tensor.info.shape.size() == 2;
    if (matrix && list_contains(kFusedProjections, module.substr(module.rfind('.') + 1))) {
      fused.emplace_back(module, tensor.info.shape[0]);
    }
  }
  const auto zeros = [](uint64_t, std::span<std::byte> out) { std::ranges::fill(out, std::byte{}); };
  for (const auto& [module, rows] : fused) {
    if (!biased.contains(module)) tensors.push_back(bias_of(module, rows, zeros));
  }
}

bool is_norm_copy(std::string_view name, const TensorFiles& files) {
  constexpr std::string_view kInner = ".module.";
  const size_t at = name.rfind(kInner);
  return at != std::string_view::npos &&
         files.find(fmt::format("{}.{}", name.substr(0, at), name.substr(at + kInner.size()))) != nullptr;
}

}  // namespace minke::quantised
