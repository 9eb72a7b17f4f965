#include "checkpoint/ktransformers/expert_folder.h"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/random.h"
#include "base/sample.h"
#include "checkpoint/ktransformers/amx.h"
#include "checkpoint/model_folder.h"
#include "checkpoint/quantised/scheme.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/view.h"

namespace minke {
namespace {

namespace fs = std::filesystem;
using ktransformers::kConvertAgain;

constexpr size_t kSampledMatrices = 32;
constexpr int kSampledRows = 4;

// KTransformers reads every file below the folder. The index, if there is one, also tells of those that are missing.
std::vector<std::string> safetensors_below(const fs::path& folder) {
  const std::vector<std::string> indexed = safetensors_file_names(folder);
  std::set<std::string> names(indexed.begin(), indexed.end());
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".safetensors") names.insert(entry.path().lexically_relative(folder));
  }
  return {names.begin(), names.end()};
}

std::shared_ptr<const TensorFiles> open_converted(const fs::path& folder) {
  std::shared_ptr<const TensorFiles> stored = ktransformers::open_unmerged(folder);
  if (!stored) stored = open_safetensors(folder, safetensors_below(folder));
  return ktransformers::open_amx_experts(std::move(stored));
}

// Some rows' numbers, and the sum of the squared errors that their format's rounding leads one to expect.
struct Rows {
  std::vector<float> numbers;
  double noise = 0;

  Rows(const TensorFiles& files, const TensorInfo& tensor, int first, int count) : numbers(count * tensor.shape[1]) {
    files.read_floats(tensor, first * tensor.shape[1], numbers);
    const bool coded = tensor.dtype == DType::Coded;
    const bool fp8 = coded && tensor.coding.levels == Coding::Levels::E4m3;
    // The converter passes everything through bfloat16.
    const double relative = fp8 ? 0.03 : 0.004;
    for (const double number : numbers) noise += relative * relative * number * number;
    if (!coded || fp8) return;

    CodedRows codes;
    files.read_codes(tensor, first, count, codes);
    const double spacing = (codes.coding.level(3) - codes.coding.level(0)) / 3;
    for (int row = 0; row < count; ++row) {
      for (int group = 0; group < codes.groups(); ++group) {
        const double step = spacing * codes.scale(row, group);
        noise += step * step / 12 * codes.columns / codes.groups();
      }
    }
  }

  // Within twice what rounding both explains. That tells even a fine-tuned model from its base, at 8 bits.
  bool matches(const Rows& other) const {
    double squares = 0;
    for (size_t i = 0; i < numbers.size(); ++i) {
      const double difference = numbers[i] - other.numbers[i];
      squares += difference * difference;
    }
    return squares <= 4 * (noise + other.noise);
  }
};

// Converters may leave out the MTP layer.
bool is_of_mtp_layer(std::string_view expert, const TensorFiles& model) {
  return model.find(fmt::format("{}.eh_proj.weight", expert.substr(0, expert.find(".mlp.")))) != nullptr;
}

std::string method_of(const TensorInfo& expert) {
  if (expert.dtype_name.starts_with("AMX")) return expert.dtype_name;
  if (expert.dtype != DType::Coded) return "BF16";
  if (expert.coding.levels != Coding::Levels::E4m3) return fmt::format("RAWINT{}", expert.coding.bits);
  return expert.coding.group == expert.shape[1] && expert.coding.group != 128 ? "FP8_PERCHANNEL" : "FP8";
}

}  // namespace

ExpertFolder::ExpertFolder(std::string path) : path_(std::move(path)) {
  if (!fs::exists(path_)) throw InputError("--kt-weight-path {:.300} does not exist.", path_);
  if (fs::is_directory(path_)) files_ = open_converted(path_);
  bool gguf = false;
  if (!files_ || files_->tensors().empty()) {
    try {
      const ModelFolder checkpoint(path_, {.config = true, .weights = true}, "", "");
      gguf = checkpoint.gguf() != nullptr;
      files_ = checkpoint.open_weights(read_scheme(checkpoint.config("{}")));
    } catch (const InputError& error) {
      throw InputError("--kt-weight-path holds neither converted experts nor a checkpoint: {}", error.what())
          .with_fix(kConvertAgain);
    }
  }
  const auto expert = std::ranges::find_if(files_->tensors(), is_routed_expert, &TensorInfo::name);
  if (expert == files_->tensors().end()) {
    throw InputError("{} holds no routed experts.", path_).with_fix("leave out --kt-weight-path.");
  }
  method_ = gguf ? "LLAMAFILE" : method_of(*expert);
}

std::unique_ptr<TensorFiles> ExpertFolder::replace_experts_of(std::shared_ptr<const TensorFiles> model) const {
  check_against(*model);
  std::vector<ViewedTensor> tensors;
  for (const TensorInfo& tensor : model->tensors()) {
    const bool replaced = is_routed_expert(tensor.name) && files_->find(tensor.name) != nullptr;
    if (!replaced) tensors.push_back(passed_on(*model, tensor));
  }
  for (const TensorInfo& tensor : files_->tensors()) {
    if (is_routed_expert(tensor.name)) tensors.push_back(passed_on(*files_, tensor));
  }
  return make_view(std::move(tensors), {std::move(model), files_});
}

void ExpertFolder::check_against(const TensorFiles& model) const {
  std::vector<std::pair<const TensorInfo*, const TensorInfo*>> pairs;
  for (const TensorInfo& theirs : model.tensors()) {
    if (!is_routed_expert(theirs.name) || !theirs.name.ends_with(".weight")) continue;
    const TensorInfo* ours = files_->find(theirs.name);
    if (ours == nullptr && is_of_mtp_layer(theirs.name, model)) continue;
    if (ours == nullptr) throw InputError("{} lacks the expert {:.200}.", path_, theirs.name).with_fix(kConvertAgain);
    if (ours->shape != theirs.shape) {
      throw InputError("{:.200} has shape {} in {} and {} in --model.", theirs.name, ours->shape, path_, theirs.shape)
          .with_fix(kConvertAgain);
    }
    const bool readable = ours->dtype != DType::Other && theirs.dtype != DType::Other;
    if (readable && ours->shape.size() == 2 && ours->bytes > 0) pairs.emplace_back(ours, &theirs);
  }
  for (uint64_t sample = 0; const auto& [ours, theirs] : spread_sample(pairs, kSampledMatrices)) {
    const int count = static_cast<int>(std::min<int64_t>(kSampledRows, ours->shape[0]));
    const int first = static_cast<int>(random_bits(0, sample++) % (ours->shape[0] - count + 1));
    if (Rows(*files_, *ours, first, count).matches(Rows(model, *theirs, first, count))) continue;
    throw InputError(
        "The experts in {} are of another model, or are packed for AMD's kernels: {:.200} differs from "
        "that of --model by more than rounding explains.",
        path_, ours->name)
        .with_fix(kConvertAgain);
  }
}

}  // namespace minke
