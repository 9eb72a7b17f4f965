#include "checkpoint/hub/repository.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

#include "base/activity.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/split.h"

namespace minke::hub {
namespace {

// Someone is waiting to hear whether the hub can be reached at all, but a long download should outlast a short outage.
constexpr int kQuestionAttempts = 3;
constexpr int kDownloadAttempts = 8;  // in a row that get no further

constexpr uint64_t kLargestFile = uint64_t{1} << 50;
constexpr uint64_t kLargestListing = 16 * kMiB;

void pause_after(int failures) { std::this_thread::sleep_for(std::chrono::milliseconds(125 << failures)); }

Reply ended_early() { return {.failure = "the file ended early", .worth_retrying = true}; }

uint64_t size_if_present(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? std::filesystem::file_size(path) : 0;
}

std::string either_header(const Reply& reply, const std::string& first, const std::string& second) {
  return reply.headers.contains(first) ? reply.header(first) : reply.header(second);
}

}  // namespace

// Progress over several files.
class Repository::Tally {
 public:
  explicit Tally(std::span<const RemoteFile> files) {
    for (const RemoteFile& file : files) total_ += file.bytes;
  }

  void reach(uint64_t bytes_of_file) { progress_.update(finished_ + bytes_of_file, total_); }
  void finish(const RemoteFile& file) { finished_ += file.bytes; }
  void hide() { progress_.hide(); }

 private:
  Progress progress_{"Downloading"};
  uint64_t finished_ = 0;
  uint64_t total_ = 0;
};

bool is_model_id(std::string_view text) {
  const auto is_part = [](std::string_view part) {
    return part.size() <= 96 && escape_url(part) == part && !part.contains('~') && !part.starts_with('.') &&
           !part.contains("--");
  };
  const auto parts = split_any(text, "/");
  return parts.size() == 2 && std::ranges::count(text, '/') == 1 && std::ranges::all_of(parts, is_part);
}

Repository::Repository(Settings settings, std::string id, std::string revision, const std::string& known_file)
    : settings_(std::move(settings)),
      id_(std::move(id)),
      revision_(std::move(revision)),
      cache_(settings_.cache, id_),
      commit_(cache_.commit_of(revision_)) {
  if (!commit_.empty()) return;
  const Reply reply = ask_about(revision_, known_file);
  // A repository of GGUF files has none whose name is known beforehand.
  const auto listing = reply.status == 404 ? ask_for_listing(revision_) : std::nullopt;
  if (!reply.failure.empty() && !listing) fail(reply, known_file);
  commit_ = listing ? listing->text("sha", "") : reply.header("x-repo-commit");
  if (!is_commit_hash(commit_)) {
    throw InputError("{} does not say which commit {} is at.", connection().name(), id_)
        .with_fix("check that HF_ENDPOINT names a Hugging Face hub or a mirror of it.");
  }
  // huggingface_hub takes a reference without its snapshot for a damaged cache.
  std::error_code reported_below;
  std::filesystem::create_directories(snapshot(), reported_below);
  cache_.remember_commit(revision_, commit_);
}

std::optional<RemoteFile> Repository::describe(const std::string& name) {
  if (cache_.lacks(commit_, name)) return std::nullopt;
  const Reply reply = ask_about(commit_, name);
  const std::string code = reply.header("x-error-code");
  if (code == "EntryNotFound") {
    cache_.remember_lack(commit_, name);
    return std::nullopt;
  }
  // Some mirrors give no reason, and may only lack their own copy, so this is not remembered.
  if (reply.status == 404 && code.empty()) return std::nullopt;
  if (!reply.failure.empty()) fail(reply, name);

  const std::string tag = either_header(reply, "x-linked-etag", "etag");
  const auto pieces = split_any(tag, "W/\"");
  const auto bytes = parse_size(either_header(reply, "x-linked-size", "content-length"));
  if (pieces.size() != 1 || !is_blob_hash(pieces[0]) || !bytes || static_cast<uint64_t>(*bytes) > kLargestFile) {
    throw InputError("{} gives no hash and size for {} of {}, so it cannot be verified.", connection().name(), name,
                     id_);
  }
  return RemoteFile{name, std::string(pieces[0]), static_cast<uint64_t>(*bytes)};
}

std::vector<std::string> Repository::list_files() {
  std::vector<std::string> names;
  if (const auto listing = offline() ? std::nullopt : ask_for_listing(commit_)) {
    for (const Config& file : listing->sections("siblings")) names.push_back(file.text("rfilename"));
  }
  return names;
}

void Repository::read(const RemoteFile& file, uint64_t offset, std::span<std::byte> out) {
  uint64_t unwanted = 0;
  const BodySink copy = [&](std::string_view bytes) {
    const size_t skipped = std::min<uint64_t>(unwanted, bytes.size());
    const size_t count = std::min(out.size(), bytes.size() - skipped);
    std::memcpy(out.data(), bytes.data() + skipped, count);
    unwanted -= skipped;
    offset += count;
    out = out.subspan(count);
    note_progress();
    return !out.empty();
  };
  Reply reply;
  for (int attempt = 1; !out.empty(); ++attempt) {
    unwanted = reply.range_refused ? offset : 0;
    reply = connection().get(url_path(commit_, file.name), offset - unwanted, copy);
    if (out.empty()) return;
    if (reply.failure.empty()) reply = ended_early();
    if (!reply.worth_retrying || attempt == kQuestionAttempts) fail(reply, file.name);
    pause_after(attempt);
  }
}

uint64_t Repository::check_room_for(std::span<const RemoteFile> files) const {
  uint64_t needed = 0;
  for (const RemoteFile& file : files) {
    if (std::filesystem::exists(cache_.blob(file.hash))) continue;
    needed += file.bytes - std::min(file.bytes, size_if_present(cache_.partial_blob(file.hash)));
  }
  if (const uint64_t free = cache_.free_bytes(); needed > free) {
    throw InputError("{} needs {} of disk and {} has {} free.", id_, format_bytes(needed), settings_.cache.string(),
                     format_bytes(free))
        .with_fix("make room, or choose another disk with --download-dir.");
  }
  return needed;
}

void Repository::download(std::span<const RemoteFile> files) {
  Tally tally(files);
  for (const RemoteFile& file : files) {
    tally.hide();
    const Descriptor lock = cache_.lock_blob(file.hash);
    if (!std::filesystem::exists(cache_.blob(file.hash))) download_blob(file, tally);
    cache_.link_blob(file.hash, commit_, file.name);
    tally.finish(file);
  }
}

Connection& Repository::connection() {
  if (!connection_) connection_.emplace(settings_);
  return *connection_;
}

std::string Repository::url_path(const std::string& revision, const std::string& name) const {
  return fmt::format("/{}/resolve/{}/{}", id_, escape_url(revision), escape_url(name, "/"));
}

Reply Repository::ask_about(const std::string& revision, const std::string& name) {
  if (offline()) {
    throw InputError("{} of {} is not in {}, and HF_HUB_OFFLINE forbids downloading it.", name, id_,
                     settings_.cache.string());
  }
  for (int attempt = 1;; ++attempt) {
    // A large file's redirect describes the file, and leads to a store that may not answer HEAD.
    Reply reply = connection().head(url_path(revision, name), false);
    if (reply.status / 100 == 3 && !reply.headers.contains("x-linked-size")) {
      reply = connection().head(url_path(revision, name), true);
    }
    note_progress();
    if (!reply.worth_retrying || attempt == kQuestionAttempts) return reply;
    log::warning("Asking {} about {} failed ({}); trying again", connection().name(), name, reply.failure);
    pause_after(attempt);
  }
}

std::optional<Config> Repository::ask_for_listing(const std::string& revision) {
  for (int attempt = 1;; ++attempt) {
    std::string body;
    const Reply reply =
        connection().get(fmt::format("/api/models/{}/revision/{}", id_, escape_url(revision)), 0,
                         [&](std::string_view bytes) { return (body += bytes).size() <= kLargestListing; });
    if (reply.failure.empty()) return Config::parse(body, fmt::format("The hub's listing of {}", id_));
    if (!reply.worth_retrying) return std::nullopt;
    if (attempt == kQuestionAttempts) fail(reply, "The list of files");
    pause_after(attempt);
  }
}

void Repository::download_blob(const RemoteFile& file, Tally& tally) {
  const std::filesystem::path partial = cache_.partial_blob(file.hash);
  // What an earlier run left behind may be what is wrong, so a resumed file gets a second chance from its start.
  for (int chances = size_if_present(partial) > 0 ? 2 : 1; chances > 0; --chances) {
    complete_partial_blob(file, tally);
    if (has_blob_hash(partial, file.hash)) {
      std::filesystem::rename(partial, cache_.blob(file.hash));
      return;
    }
    std::filesystem::remove(partial);
  }
  throw InputError("{} of {} does not have the hash that {} gives for it.", file.name, id_, connection().name())
      .with_fix("try again, and if it repeats, check the mirror or proxy in between.");
}

void Repository::complete_partial_blob(const RemoteFile& file, Tally& tally) {
  const std::filesystem::path path = cache_.partial_blob(file.hash);
  const Descriptor partial = open_to_append(path);
  uint64_t have = std::filesystem::file_size(path);
  int write_error = 0;
  const BodySink append = [&](std::string_view bytes) {
    if (!write_all(partial, bytes)) write_error = errno;
    have += bytes.size();
    tally.reach(have);
    return write_error == 0 && have <= file.bytes;
  };

  uint64_t furthest = have;
  for (int failures = 0; have < file.bytes;) {
    Reply reply = connection().get(url_path(commit_, file.name), have, append);
    if (write_error != 0 || have >= file.bytes) break;
    if (reply.failure.empty()) reply = ended_early();
    failures = have > furthest ? 1 : failures + 1;
    furthest = std::max(furthest, have);
    if (!reply.worth_retrying || failures == kDownloadAttempts) fail(reply, file.name);
    if (reply.range_refused) std::filesystem::resize_file(path, have = 0);
    tally.hide();
    log::warning("The download of {} broke off ({}); carrying on from {}", file.name, reply.failure,
                 format_bytes(have));
    pause_after(failures);
  }
  if (write_error == 0 && fsync(partial.get()) != 0) write_error = errno;
  if (write_error != 0) throw InputError("{} cannot be written: {}.", path.string(), std::strerror(write_error));
}

void Repository::fail(const Reply& reply, const std::string& name) {
  const std::string& hub = connection().name();
  const std::string code = reply.header("x-error-code");
  const char* access = connection().has_token() ? "a token that has access to it" : "your token";
  if (code == "GatedRepo") {
    throw InputError("{} is gated.", id_)
        .with_fix("accept its terms at {}/{}, and set HF_TOKEN to {}.", hub, id_, access);
  }
  if (code == "RevisionNotFound") throw InputError("{} has no revision {}.", id_, revision_);
  if (code == "EntryNotFound") throw InputError("{} has no {}.", id_, name);
  if (reply.status == 401 || reply.status == 403 || reply.status == 404) {
    throw InputError("{} is neither a folder nor a model that {} will serve ({} for {}).", id_, hub, reply.failure,
                     name)
        .with_fix("check the name, and if the model is private, set HF_TOKEN to {}.", access);
  }
  throw InputError("{} of {} cannot be fetched from {}: {}.", name, id_, hub, reply.failure)
      .with_fix("check the network, HF_ENDPOINT, HTTPS_PROXY and SSL_CERT_FILE, then run this again to carry on.");
}

}  // namespace minke::hub
