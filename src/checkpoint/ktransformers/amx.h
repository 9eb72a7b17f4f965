#pragma once

#include <filesystem>
#include <memory>

#include "checkpoint/tensor.h"

namespace minke::ktransformers {

// The .kt files that the converter leaves when it does not merge them, under the names that merging gives them. Null if
// the folder has none.
std::unique_ptr<TensorFiles> open_unmerged(const std::filesystem::path& folder);

// The experts among `stored` that are packed for AMX, each whole and under its Hugging Face name.
std::unique_ptr<TensorFiles> open_amx_experts(std::shared_ptr<const TensorFiles> stored);

inline constexpr const char* kConvertAgain =
    "convert --model's experts again, with the int8 or int4 method, or leave out --kt-weight-path.";

}  // namespace minke::ktransformers
