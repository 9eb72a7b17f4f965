#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A folder or repository often holds one model at several precisions, each as a file or as numbered parts.
namespace minke::gguf {

bool has_gguf_extension(std::string_view name);

// All parts of the split file that `name` is a part of, in order, or else just `name`.
std::vector<std::string> part_names(const std::string& name);

// The variants among some files' names, each known by its first part.
class Variants {
 public:
  explicit Variants(const std::vector<std::string>& names);
  // Those in a folder and in the folders directly inside it.
  static Variants in_folder(const std::filesystem::path& folder);

  bool empty() const { return names_.empty(); }

  // The only one that `choice` fits: a label such as Q4_K_M, or a file's name, in any case. An empty choice fits all.
  std::optional<std::string> find(std::string_view choice) const;

  // Throws an InputError that lists them. `model` is the folder or id.
  [[noreturn]] void refuse(const std::string& model, std::string_view choice) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace minke::gguf
