#include "checkpoint/hub/cache.h"

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <sys/file.h>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/split.h"

namespace minke::hub {
namespace {

namespace fs = std::filesystem;

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

fs::path temporary_twin(const fs::path& path) {
  return fmt::format("{}.{:x}.tmp", path.string(), std::random_device()());
}

[[noreturn]] void fail_to_write(const fs::path& path, std::string_view cause) {
  throw InputError("{} cannot be written: {}.", path.string(), cause)
      .with_fix("choose another cache with --download-dir or HF_HOME.");
}

}  // namespace

bool is_commit_hash(std::string_view text) { return is_hex(text, 40); }

bool is_blob_hash(std::string_view text) { return is_hex(text, 40) || is_hex(text, 64); }

bool has_blob_hash(const fs::path& file, std::string_view hash) {
  const bool git = hash.size() == 40;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit(context.get(), git ? EVP_sha1() : EVP_sha256()) != 1)
    throw std::runtime_error("OpenSSL cannot hash.");
  if (git) {
    const std::string header = fmt::format("blob {}", fs::file_size(file));
    EVP_DigestUpdate(context.get(), header.c_str(), header.size() + 1);
  }
  std::ifstream input(file, std::ios::binary);
  std::vector<char> buffer(1 << 18);
  while (input.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    EVP_DigestUpdate(context.get(), buffer.data(), input.gcount());
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal(context.get(), digest.data(), &size);
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, "")) == hash;
}

Cache::Cache(const fs::path& root, const std::string& id) {
  const std::string name = fmt::format("models--{}", fmt::join(split_any(id, "/"), "--"));
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::string Cache::commit_of(const std::string& revision) const {
  if (is_commit_hash(revision)) return revision;
  const fs::path reference = folder_ / "refs" / revision;
  const std::string commit = fs::exists(reference) ? read_file(reference).substr(0, 40) : "";
  return is_commit_hash(commit) ? commit : "";
}

void Cache::remember_commit(const std::string& revision, const std::string& commit) const {
  const fs::path reference = folder_ / "refs" / revision;
  const fs::path twin = temporary_twin(reference);
  if (!write_all(open_to_append(twin), commit)) fail_to_write(twin, std::strerror(errno));
  fs::rename(twin, reference);
}

bool Cache::lacks(const std::string& commit, const std::string& name) const {
  return fs::exists(folder_ / ".no_exist" / commit / name);
}

void Cache::remember_lack(const std::string& commit, const std::string& name) const {
  open_to_append(folder_ / ".no_exist" / commit / name);
}

Descriptor Cache::lock_blob(const std::string& hash) const {
  using namespace std::chrono_literals;
  const fs::path path = locks_ / (hash + ".lock");
  Descriptor lock = open_to_append(path);
  // A file system without locks fails in another way. The blob's hash still guards what is written there.
  for (auto waited = 0ms; flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; waited += 100ms) {
    if (waited >= 1h) throw InputError("Another process has held {} for an hour.", path.string());
    if (waited % 30s == 0ms) log::info("Waiting for the download of another process, which holds {}", path.string());
    std::this_thread::sleep_for(100ms);
  }
  return lock;
}

void Cache::link_blob(const std::string& hash, const std::string& commit, const std::string& name) const {
  const fs::path link = snapshot(commit) / name;
  const fs::path twin = temporary_twin(link);
  fs::create_directories(link.parent_path());
  std::error_code error;
  fs::create_symlink(blob(hash).lexically_relative(link.parent_path()), twin, error);
  // As huggingface_hub does on a file system without symbolic links.
  fs::rename(error ? blob(hash) : twin, link);
}

uint64_t Cache::free_bytes() const {
  fs::path existing = fs::absolute(folder_);
  while (!fs::exists(existing)) existing = existing.parent_path();
  return fs::space(existing).available;
}

Descriptor open_to_append(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail_to_write(path.parent_path(), error.message());
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) fail_to_write(path, std::strerror(errno));
  return file;
}

bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace minke::hub
