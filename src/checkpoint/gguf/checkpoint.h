#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/gguf/metadata.h"
#include "checkpoint/weight_file.h"

namespace minke::gguf {

// A tensor as its file lists it.
struct StoredTensor {
  std::vector<int64_t> shape;  // outermost first, which is the reverse of the file's order
  uint32_t type = 0;
  uint32_t file = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;  // zero if find_type() does not know the type
};

// The headers of one model's GGUF files, checked against the files' lengths and against each other.
class Checkpoint {
 public:
  using Tensors = std::map<std::string, StoredTensor, std::less<>>;

  // One file, or all the parts of a split one in order.
  explicit Checkpoint(std::vector<std::unique_ptr<WeightFile>> files);

  const WeightFile& file(uint32_t index) const { return *files_[index]; }
  const std::string& name() const { return file(0).name(); }
  const Metadata& metadata() const { return *metadata_; }

  const Tensors& tensors() const { return tensors_; }
  const StoredTensor* find(std::string_view name) const;
  // Throws an InputError if there is no such tensor.
  const StoredTensor& require(std::string_view name) const;

  const std::string& architecture() const { return architecture_; }
  // The full name of one of the architecture's keys, such as block_count.
  std::string key(std::string_view name) const { return architecture_ + "." + std::string(name); }

 private:
  Metadata read_header(uint32_t index);

  std::vector<std::unique_ptr<WeightFile>> files_;
  std::optional<Metadata> metadata_;
  std::string architecture_;
  Tensors tensors_;
};

}  // namespace minke::gguf
