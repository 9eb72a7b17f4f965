#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/connection.h"
#include "checkpoint/hub/settings.h"

namespace minke::hub {

// Of the form owner/name.
bool is_model_id(std::string_view text);

struct RemoteFile {
  std::string name;
  std::string hash;
  uint64_t bytes = 0;
};

// One commit of a model on the hub, and its copy in the cache. Whatever goes wrong is an InputError.
class Repository {
 public:
  // A revision that the cache knows keeps its commit. For any other, the hub is asked which commit `known_file` is at.
  Repository(Settings settings, std::string id, std::string revision, const std::string& known_file);

  bool offline() const { return settings_.offline; }
  std::filesystem::path snapshot() const { return cache_.snapshot(commit_); }

  // Nothing if the commit has no such file.
  std::optional<RemoteFile> describe(const std::string& name);

  // The names of the commit's files; none if the hub cannot be asked, or does not tell.
  std::vector<std::string> list_files();

  // Part of a file, unverified and past the cache.
  void read(const RemoteFile& file, uint64_t offset, std::span<std::byte> out);

  // Throws unless the disk has room for what is still to come of these files, and returns that amount.
  uint64_t check_room_for(std::span<const RemoteFile> files) const;

  // Puts them in the snapshot, verified, carrying on from any earlier attempt.
  void download(std::span<const RemoteFile> files);

 private:
  class Tally;

  Connection& connection();
  std::string url_path(const std::string& revision, const std::string& name) const;
  Reply ask_about(const std::string& revision, const std::string& name);
  std::optional<Config> ask_for_listing(const std::string& revision);
  void download_blob(const RemoteFile& file, Tally& tally);
  void complete_partial_blob(const RemoteFile& file, Tally& tally);
  [[noreturn]] void fail(const Reply& reply, const std::string& name);

  Settings settings_;
  std::string id_;
  std::string revision_;
  Cache cache_;
  std::optional<Connection> connection_;
  std::string commit_;
};

}  // namespace minke::hub
