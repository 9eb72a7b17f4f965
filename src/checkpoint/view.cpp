#include "checkpoint/view.h"

#include <stdexcept>
#include <unordered_map>

#include "base/error.h"

namespace minke {
namespace {

class View final : public TensorFiles {
 public:
  View(std::vector<ViewedTensor> tensors, std::vector<std::shared_ptr<const TensorFiles>> sources)
      : sources_(std::move(sources)) {
    tensors_.reserve(tensors.size());
    readers_.reserve(tensors.size());
    by_name_.reserve(tensors.size());
    for (ViewedTensor& tensor : tensors) add(tensor);
  }

  std::span<const TensorInfo> tensors() const override { return tensors_; }

  const TensorInfo* find(std::string_view name) const override {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  void read(const TensorInfo& tensor, uint64_t offset, std::span<std::byte> out) const override {
    readers_[tensor.file].first(offset, out);
  }

  void read_codes(const TensorInfo& tensor, int first_row, int rows, CodedRows& out) const override {
    if (first_row + rows > tensor.shape[0]) throw std::out_of_range("A read passes the end of " + tensor.name + ".");
    out.reshape(tensor.coding, rows, static_cast<int>(tensor.shape[1]));
    readers_[tensor.file].second(first_row, out);
  }

 private:
  void add(ViewedTensor& tensor) {
    tensor.info.file = readers_.size();
    readers_.emplace_back(std::move(tensor.read), std::move(tensor.read_codes));
    const TensorInfo& info = tensors_.emplace_back(std::move(tensor.info));
    if (!by_name_.try_emplace(info.name, &info).second) {
      throw InputError("The checkpoint holds {:.200} in two forms.", info.name)
          .with_fix("keep each format's files in a folder of their own.");
    }
  }

  std::vector<std::shared_ptr<const TensorFiles>> sources_;
  std::vector<TensorInfo> tensors_;
  std::vector<std::pair<ViewedTensor::ByteReader, ViewedTensor::CodeReader>> readers_;
  std::unordered_map<std::string_view, const TensorInfo*> by_name_;
};

}  // namespace

ViewedTensor passed_on(const TensorFiles& files, const TensorInfo& tensor) {
  return {tensor, [&](uint64_t offset, std::span<std::byte> out) { files.read(tensor, offset, out); },
          [&](int first_row, CodedRows& out) { files.read_codes(tensor, first_row, out.rows, out); }};
}

std::unique_ptr<TensorFiles> make_view(std::vector<ViewedTensor> tensors,
                                       std::vector<std::shared_ptr<const TensorFiles>> sources) {
  return std::make_unique<View>(std::move(tensors), std::move(sources));
}

}  // namespace minke
