#include "checkpoint/weight_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/activity.h"
#include "base/descriptor.h"
#include "base/error.h"

namespace minke {
namespace {

constexpr const char* kFetchAgain = "download that file again.";

[[noreturn]] void fail_to_read(const std::string& name) {
  throw InputError("{} cannot be read: {}.", name, std::strerror(errno));
}

class DiskFile final : public WeightFile {
 public:
  DiskFile(std::string name, uint64_t size, Descriptor file)
      : WeightFile(std::move(name), size), file_(std::move(file)) {}

  void read(uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t got = pread(file_.get(), out.data(), out.size(), static_cast<off_t>(offset));
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) fail_to_read(name());
      if (got == 0) throw InputError("{} shrank while it was being read.", name());
      out = out.subspan(got);
      offset += got;
      note_progress();
    }
  }

 private:
  Descriptor file_;
};

bool is_lfs_pointer(const WeightFile& file) {
  constexpr std::string_view kLfsPointer = "version https://git-lfs";
  std::string start(std::min<uint64_t>(file.size(), kLfsPointer.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return start == kLfsPointer;
}

}  // namespace

void WeightFile::require_bytes(uint64_t needed) const {
  if (size_ >= needed) return;
  throw InputError("{} is truncated: it has {} bytes and needs {}.", name_, size_, needed).with_fix(kFetchAgain);
}

void WeightFile::fail(std::string_view damage) const {
  throw InputError("{} is damaged: {}.", name_, damage).with_fix(kFetchAgain);
}

std::unique_ptr<WeightFile> open_weight_file(const std::filesystem::path& path) {
  const std::string name = path.string();
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!descriptor && errno == ENOENT) throw InputError("The shard {} is missing.", name).with_fix(kFetchAgain);
  struct stat status{};
  if (!descriptor || fstat(descriptor.get(), &status) != 0) fail_to_read(name);
  if (!S_ISREG(status.st_mode)) throw InputError("{} is not a regular file.", name);

  auto file = std::make_unique<DiskFile>(name, status.st_size, std::move(descriptor));
  if (is_lfs_pointer(*file)) {
    throw InputError("{} is a Git LFS pointer, not the weights.", name).with_fix("run git lfs pull in that folder.");
  }
  return file;
}

}  // namespace minke
