#pragma once

#include <memory>

#include "checkpoint/model_folder.h"
#include "options/settings.h"
#include "text/tokenizer.h"

namespace minke {

// The checkpoint that --speculative-draft-model-path names. Failures are InputErrors.
class DraftFiles {
 public:
  // Downloads small files at most.
  explicit DraftFiles(const Settings& settings);

  ModelFolder& folder() { return folder_; }
  const Config& config() const { return config_; }
  bool wants_weights() const;

  // Refuses a draft model whose tokenizer, if it has one, gives the ids other meanings.
  void check_vocabulary(const Tokenizer& tokenizer) const;

  // The model's tensors and the draft's as one checkpoint. Null while the draft's are still to be downloaded.
  std::unique_ptr<TensorFiles> join(std::shared_ptr<const TensorFiles> model) const;

 private:
  const Settings& settings_;
  ModelFolder folder_;
  Config config_;
};

}  // namespace minke
