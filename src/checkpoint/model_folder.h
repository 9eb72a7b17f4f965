#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace minke {

namespace hub {
class Repository;
struct RemoteFile;
}  // namespace hub

// The kinds of file that are wanted from a model.
struct ModelParts {
  bool config = false;
  bool tokenizer = false;
  bool weights = false;
};

// A model's files on this machine: a folder of the user's, or one commit's snapshot in the Hugging Face cache. A
// download has two stages, so that memory and disk can be checked in between. Failures are InputErrors.
class ModelFolder {
 public:
  // Fetches the small files, unless the cache already holds the model. An empty revision is main.
  ModelFolder(const std::string& folder_or_id, ModelParts parts, const std::string& revision,
              const std::string& download_dir);
  ~ModelFolder();

  const std::filesystem::path& path() const { return path_; }

  // Whether fetch_weights() has anything to do.
  bool weights_are_remote() const;

  // Returns how many bytes are left to download, having checked that the disk has room for them.
  uint64_t check_weight_download();
  void fetch_weights();

 private:
  bool has(const std::string& name) const;
  void fetch_small_files(const std::vector<std::string>& names);

  std::string id_;
  std::filesystem::path path_;
  std::unique_ptr<hub::Repository> repository_;  // null for a folder of the user's
  std::vector<hub::RemoteFile> remote_weights_;
};

}  // namespace minke
