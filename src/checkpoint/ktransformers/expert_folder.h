#pragma once

#include <memory>
#include <string>

#include "checkpoint/tensor.h"

namespace minke {

// The routed experts of --kt-weight-path: those that KTransformers converted, or those of a whole checkpoint. Whatever
// is wrong with them is an InputError.
class ExpertFolder {
 public:
  explicit ExpertFolder(std::string path);

  // May hold other tensors too.
  const TensorFiles& files() const { return *files_; }
  // What --kt-method calls their format.
  const std::string& method() const { return method_; }

  // The model with these experts in place of its own, having compared some rows of both.
  std::unique_ptr<TensorFiles> replace_experts_of(std::shared_ptr<const TensorFiles> model) const;

 private:
  void check_against(const TensorFiles& model) const;

  std::string path_;
  std::shared_ptr<const TensorFiles> files_;
  std::string method_;
};

}  // namespace minke
