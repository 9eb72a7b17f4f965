#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace minke::hub {

// The forms of the only names that come from the hub and become part of a path.
bool is_commit_hash(std::string_view text);
bool is_blob_hash(std::string_view text);

// Whether a file has the hash that names its blob: SHA-256 for large files, and git's SHA-1 for the others.
bool has_blob_hash(const std::filesystem::path& file, std::string_view hash);

// One model's part of huggingface_hub's cache. Each change is atomic, so other programs may use it at the same time.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& id);

  const std::filesystem::path& folder() const { return folder_; }

  // Empty if the cache does not know.
  std::string commit_of(const std::string& revision) const;
  void remember_commit(const std::string& revision, const std::string& commit) const;

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::filesystem::path blob(const std::string& hash) const { return folder_ / "blobs" / hash; }
  std::filesystem::path partial_blob(const std::string& hash) const { return blob(hash + ".incomplete"); }

  // Whether a commit is known not to have that file.
  bool lacks(const std::string& commit, const std::string& name) const;
  void remember_lack(const std::string& commit, const std::string& name) const;

  // Waits for any other download of the blob. The lock lasts as long as the descriptor.
  Descriptor lock_blob(const std::string& hash) const;
  void link_blob(const std::string& hash, const std::string& commit, const std::string& name) const;

  uint64_t free_bytes() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Creates the file and its folders as needed. Throws an InputError that says why it cannot.
Descriptor open_to_append(const std::filesystem::path& path);

// Returns false, with errno set, if not all of the bytes could be written.
bool write_all(const Descriptor& file, std::string_view bytes);

}  // namespace minke::hub
