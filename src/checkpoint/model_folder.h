#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/tensor.h"

namespace minke {

namespace gguf {
class Checkpoint;
class Variants;
}  // namespace gguf

namespace hub {
class Repository;
struct RemoteFile;
}  // namespace hub

struct Scheme;

// The kinds of file that are wanted from a model.
struct ModelParts {
  bool config = false;
  bool tokenizer = false;
  bool weights = false;
  bool prefer_gguf = false;  // where there are both formats
};

// A model's files on this machine: the user's own, or one commit's snapshot in the Hugging Face cache. A download has
// two stages, so that memory and disk can be checked in between. Failures are InputErrors.
class ModelFolder {
 public:
  // `name` is a GGUF file, or a folder or id that may end in a colon and a GGUF variant. Fetches the small files,
  // unless the cache already holds the model. An empty revision is main.
  ModelFolder(const std::string& name, ModelParts parts, const std::string& revision, const std::string& download_dir);
  ~ModelFolder();

  const std::filesystem::path& path() const { return path_; }
  bool is_from_hub() const { return repository_ != nullptr; }

  // Null unless the model is in that format. The headers of files that are still on the hub are read from there.
  const gguf::Checkpoint* gguf() const { return gguf_.get(); }

  bool has_tokenizer_file() const { return has("tokenizer.json") || has("tiktoken.model"); }

  // `overrides` is the text of a JSON object.
  Config config(std::string_view overrides) const;
  Config generation_config() const;
  // Null while the headers are still to be downloaded.
  std::unique_ptr<TensorFiles> open_weights(const Scheme& scheme) const;

  // Whether fetch_weights() has anything to do.
  bool weights_are_remote() const;

  // Returns how many bytes are left to download, having checked that the disk has room for them.
  uint64_t check_weight_download();
  void fetch_weights();

 private:
  bool has(const std::string& name) const;
  std::vector<std::string> weight_names() const;
  hub::RemoteFile describe(const std::string& name) const;
  [[noreturn]] void refuse_missing(const std::string& name) const;
  void find_local_gguf(ModelParts parts, const std::string& variant);
  void find_remote_gguf(const std::string& variant);
  gguf::Variants remote_variants() const;
  void open_gguf(const std::string& name);
  std::string tokenizer_file() const;
  void fetch_configs(ModelParts parts);
  std::vector<std::string> find_modelslim_files();
  void fetch_small_files(const std::vector<std::string>& names);

  std::string id_;
  std::filesystem::path path_;
  std::unique_ptr<hub::Repository> repository_;  // null for a folder of the user's
  std::vector<hub::RemoteFile> remote_weights_;
  mutable bool has_weights_ = false;           // remembered, because a large index is slow to read
  std::vector<std::string> modelslim_shards_;  // on the hub, where an index need not name them
  std::vector<std::string> gguf_names_;
  std::shared_ptr<const gguf::Checkpoint> gguf_;
};

}  // namespace minke
