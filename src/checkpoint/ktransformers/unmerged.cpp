// _layer_<layer>/_numa_<part>/INT8_<projection>_<expert>_<size>Byte_{quant,scale}_.kt, or INT4.

#include "base/error.h"
#include "base/split.h"
#include "checkpoint/ktransformers/amx.h"
#include "checkpoint/view.h"
#include "checkpoint/weight_file.h"

namespace minke::ktransformers {
namespace {

namespace fs = std::filesystem;

// The folders that are named the prefix and a number, each with that number.
std::vector<std::pair<fs::path, std::string>> numbered_folders(const fs::path& parent, std::string_view prefix) {
  std::vector<std::pair<fs::path, std::string>> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix) && entry.is_directory()) folders.emplace_back(entry, name.substr(prefix.size()));
  }
  return folders;
}

ViewedTensor describe(const fs::directory_entry& file, std::string_view layer, std::string_view part) {
  const std::string path = file.path();
  const std::string name = file.path().filename();
  if (name.starts_with("MOE_")) {
    throw InputError("{} is packed for AMD's kernels, which minke does not read.", path).with_fix(kConvertAgain);
  }
  const std::vector<std::string_view> words = split_any(name, "_");
  if (words.size() != 6 || !list_contains("INT8 INT4", words[0]) || !list_contains("quant scale", words[4])) {
    throw InputError("{} is not named as a file of AMXINT8 or AMXINT4 experts is.", path).with_fix(kConvertAgain);
  }
  const uint64_t bytes = file.file_size();
  if (words[3] != fmt::format("{}Byte", bytes)) {
    throw InputError("{} is damaged: it has {} bytes, which is not what its name says.", path, bytes)
        .with_fix(kConvertAgain);
  }
  const bool scale = words[4] == "scale";
  return {.info = {.name = fmt::format("blk.{}.ffn_{}_exps.{}.numa.{}.{}", layer, words[1], words[2], part,
                                       scale ? "scale" : "weight"),
                   .dtype = scale ? DType::F32 : DType::Other,
                   .dtype_name = scale ? "F32" : "I8",
                   .shape = {static_cast<int64_t>(scale ? bytes / sizeof(float) : bytes)},
                   .bytes = bytes},
          // There are far too many to keep open.
          .read = [path](uint64_t offset, std::span<std::byte> out) { open_weight_file(path)->read(offset, out); }};
}

}  // namespace

std::unique_ptr<TensorFiles> open_unmerged(const fs::path& folder) {
  std::vector<ViewedTensor> tensors;
  for (const auto& [layer_folder, layer] : numbered_folders(folder, "_layer_")) {
    for (const auto& [part_folder, part] : numbered_folders(layer_folder, "_numa_")) {
      for (const fs::directory_entry& file : fs::directory_iterator(part_folder)) {
        if (file.path().native().ends_with(".kt")) tensors.push_back(describe(file, layer, part));
      }
    }
  }
  return tensors.empty() ? nullptr : make_view(std::move(tensors), {});
}

}  // namespace minke::ktransformers
