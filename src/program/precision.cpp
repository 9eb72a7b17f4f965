#include "program/precision.h"

#include <algorithm>
#include <unordered_set>

#include <fmt/ranges.h>

#include "base/error.h"
#include "checkpoint/quantised/scheme.h"
#include "program/split_linears.h"
#include "weights/coded.h"

namespace minke {
namespace {

// The rest are small, and either steer the routing or meet the cache's outliers, so rounding them costs much and saves
// little. An embedding is only looked up.
bool worth_quantising(WeightKind kind) {
  using enum WeightKind;
  return kind == Attention || kind == Mlp || kind == Expert || kind == Head;
}

Format float_format(DType dtype) {
  return {dtype == DType::F32 ? Layout::F32 : dtype == DType::F16 ? Layout::F16 : Layout::BF16};
}

// 4.6 bits a weight.
constexpr Format kFourBits{.layout = Layout::Coded,
                           .coding = {.bits = 4, .group = 32, .scales = Coding::Scales::Bytes, .offsets = true},
                           .rotated = true};

class FormatChooser {
 public:
  FormatChooser(const Precision& precision, const TensorFiles* files) : precision_(precision), files_(files) {}

  // Whether the parts differ, and only float32 would hold them all, at several times their size.
  bool is_mixed(const Weight& weight) const {
    const std::vector<Format> formats = formats_of_parts(weight);
    return formats.size() > 1 && std::ranges::contains(formats, Layout::Coded, &Format::layout);
  }

  Format choose(const Weight& weight) const {
    const std::vector<Format> formats = formats_of_parts(weight);
    Format format = formats.size() == 1 ? formats.front() : Format();
    if (const std::optional<Format> smaller = requantised(weight.kind, format)) return *smaller;
    if (format.layout == Layout::Coded || was_quantised(weight)) format = quantised(weight.kind, format);
    if (format.layout == Layout::F32 && precision_.dtype) format = float_format(*precision_.dtype);
    // A router's rounding could change which experts are chosen.
    format.bf16_activations =
        format.layout == Layout::BF16 && weight.kind != WeightKind::Router && precision_.dtype != DType::F32;
    return format;
  }

 private:
  // The narrowest that holds the part exactly.
  Format format_of(const WeightPart& part) const {
    const TensorInfo* tensor = files_ != nullptr ? files_->find(part.tensor) : nullptr;
    if (tensor != nullptr && tensor->dtype != DType::Coded) return float_format(tensor->dtype);
    std::optional<Coding> coding;
    if (tensor != nullptr) {
      coding = tensor->coding;
    } else if (precision_.assumed_coding) {
      coding = precision_.assumed_coding(part);
    }
    if (!coding) return float_format(precision_.assumed);
    coding = coded::packed_form(*coding, static_cast<int>(part.shape.back()));
    return coding ? Format{Layout::Coded, *coding} : Format();
  }

  bool was_quantised(const Weight& weight) const {
    const TensorInfo* tensor = files_ != nullptr ? files_->find(weight.matrices.front().front().tensor) : nullptr;
    return tensor != nullptr && tensor->dequantised;
  }

  // Without repeats.
  std::vector<Format> formats_of_parts(const Weight& weight) const {
    std::vector<Format> formats;
    for (const auto& parts : weight.matrices) {
      for (const WeightPart& part : parts) {
        if (const Format format = format_of(part); !std::ranges::contains(formats, format)) formats.push_back(format);
      }
    }
    return formats;
  }

  // What the flag asks for, unless the file is already that or less.
  std::optional<Format> requantised(WeightKind kind, const Format& stored) const {
    if (precision_.quantization == Quantization::AsStored || !worth_quantising(kind)) return std::nullopt;
    if (stored.is_integer() && stored.coding.bits < 8) return std::nullopt;
    const bool feed_forward = kind == WeightKind::Mlp || kind == WeightKind::Expert;
    if (precision_.quantization == Quantization::W4A8 && feed_forward) return kFourBits;
    const bool already_w8a8 = stored.is_integer() && stored.coding.group > 32;
    return already_w8a8 ? std::nullopt : std::optional(Format{Layout::Int8});
  }

  Format quantised(WeightKind kind, const Format& stored) const {
    if (precision_.dtype == DType::F32 || kind == WeightKind::Router) return {};
    // These are also needed transposed, which no grouped layout can hold exactly.
    return kind == WeightKind::LatentProjection ? Format{Layout::BF16} : stored;
  }

  const Precision& precision_;
  const TensorFiles* files_;
};

std::vector<WeightId> multiplied_weights(const Op& any) {
  if (const auto* op = std::get_if<op::Linear>(&any)) return {op->weight};
  if (const auto* op = std::get_if<op::Sample>(&any)) return {op->head};
  if (const auto* op = std::get_if<op::Mlp>(&any)) return {op->weights.gate, op->weights.up, op->weights.down};
  if (const auto* op = std::get_if<op::Experts>(&any)) return {op->weights.gate, op->weights.up, op->weights.down};
  return {};
}

// Where products are quantised, attention in floats would be much of the time. A draft has no say, because it must not
// change the model's numbers.
CacheType narrow_cache_type(const Program& program) {
  for (const Op& op : program.ops_of(Pass::Main)) {
    for (const WeightId id : multiplied_weights(op)) {
      const Layout layout = program.weights[id].format.layout;
      if (layout == Layout::Int8 || layout == Layout::Coded) return CacheType::Int16;
    }
  }
  return CacheType::BF16;
}

constexpr const char* kCheckPairing = "check that the config and the weights are of the same model.";

void check_part(const WeightPart& part, const TensorFiles& files, std::string_view config) {
  const TensorInfo* tensor = files.find(part.tensor);
  if (tensor == nullptr) {
    throw InputError("The checkpoint has no tensor {}, which {} calls for.", part.tensor, config)
        .with_fix(kCheckPairing);
  }
  if (tensor->dtype == DType::Other) {
    throw InputError("Tensor {} is stored as {}, which minke does not read.", part.tensor, tensor->dtype_name)
        .with_fix(kReadableFormats);
  }
  if (tensor->shape != part.shape) {
    throw InputError("Tensor {} has shape {}, but {} calls for {}.", part.tensor, tensor->shape, config, part.shape)
        .with_fix(kCheckPairing);
  }
}

}  // namespace

void choose_layouts(Program& program, const Precision& precision, const TensorFiles* files) {
  const FormatChooser chooser(precision, files);
  split_linears(program, [&](const Weight& weight) { return chooser.is_mixed(weight); });
  for (Weight& weight : program.weights) {
    if (!is_vector(weight.kind)) weight.format = chooser.choose(weight);
  }
  // The attention's weights speak for the model, as they would be without --quantization.
  Precision unquantised = precision;
  unquantised.quantization = Quantization::AsStored;
  const auto attention = std::ranges::find(program.weights, WeightKind::Attention, &Weight::kind);
  const bool float32_model =
      attention != program.weights.end() && FormatChooser(unquantised, files).choose(*attention).layout == Layout::F32;
  program.cache_type = precision.cache.value_or(
      float32_model || precision.dtype == DType::F32 ? CacheType::F32 : narrow_cache_type(program));
}

void check_tensors(const Program& program, const TensorFiles& files, std::string_view config) {
  std::unordered_set<std::string_view> used;
  for (const Weight& weight : program.weights) {
    for (const auto& parts : weight.matrices) {
      for (const WeightPart& part : parts) {
        check_part(part, files, config);
        used.insert(part.tensor);
      }
    }
  }
  for (const TensorInfo& tensor : files.tensors()) {
    const auto names_it = [&](const std::string& spare) { return tensor.name.contains(spare); };
    if (used.contains(tensor.name) || std::ranges::any_of(program.spare_tensors, names_it)) continue;
    throw InputError("The checkpoint has a tensor {} that the model in {} has no use for.", tensor.name, config)
        .with_fix(kCheckPairing);
  }
}

}  // namespace minke
