#include "doctor/storage.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <vector>

#include <fcntl.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/settings.h"

namespace minke::doctor {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr double kSeconds = 2;
constexpr uint64_t kReadBytes = 4 * kMiB;
constexpr uint64_t kLeastFileBytes = 32 * kMiB;
constexpr uint64_t kMostReadBytes = kGiB;
constexpr uint64_t kMostWrittenBytes = 128 * kMiB;

void require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

std::optional<fs::path> large_file_in(const fs::path& place) {
  constexpr int kMostEntries = 10000;
  if (!fs::is_directory(place)) return place;
  std::optional<fs::path> largest;
  uint64_t most = kLeastFileBytes - 1;
  int seen = 0;
  for (const auto& entry : fs::recursive_directory_iterator(place, fs::directory_options::skip_permission_denied)) {
    if (++seen > kMostEntries) break;
    std::error_code not_a_file;
    const uint64_t size = entry.file_size(not_a_file);
    if (not_a_file || size <= most) continue;
    most = size;
    largest = entry.path();
  }
  return largest;
}

Descriptor write_nameless_file(const fs::path& folder) {
  std::string name = folder / ".minke-XXXXXX";
  Descriptor file(mkstemp(name.data()));
  require(file && unlink(name.c_str()) == 0);
  // Noise, which no file system can compress.
  std::string piece(kReadBytes, '\0');
  uint64_t state = 1;
  const auto start = Clock::now();
  for (uint64_t done = 0; done < kMostWrittenBytes && seconds_since(start) < kSeconds; done += kReadBytes) {
    for (char& byte : piece) byte = static_cast<char>((state = state * 6364136223846793005U + 1) >> 56);
    require(hub::write_all(file, piece) && fdatasync(file.get()) == 0);
  }
  return file;
}

// As the loader reads, but with the pages dropped from the system's cache first.
double read_rate(const Descriptor& file) {
  require(static_cast<bool>(file));
  fdatasync(file.get());
  posix_fadvise(file.get(), 0, kMostReadBytes, POSIX_FADV_DONTNEED);
  std::vector<char> piece(kReadBytes);
  uint64_t done = 0;
  const auto start = Clock::now();
  while (done < kMostReadBytes && seconds_since(start) < kSeconds) {
    const ssize_t size = pread(file.get(), piece.data(), piece.size(), static_cast<off_t>(done));
    require(size >= 0);
    if (size == 0) break;
    done += size;
  }
  return static_cast<double>(done) / seconds_since(start);
}

}  // namespace

fs::path storage_of(const std::optional<std::string>& model) {
  std::error_code hidden;
  if (model && fs::exists(*model, hidden)) {
    // A small file would show only the latency.
    const bool small =
        !fs::is_directory(*model) && (!fs::is_regular_file(*model) || fs::file_size(*model) < kLeastFileBytes);
    return small ? fs::absolute(*model).parent_path() : fs::path(*model);
  }
  fs::path place = fs::absolute(hub::read_settings("").cache);
  if (!model) {
    while (!fs::exists(place, hidden)) place = place.parent_path();
    return place;
  }
  place = hub::Cache(place, *model).folder();
  if (fs::exists(place, hidden)) return place;
  throw InputError("{} is neither a file, a folder nor a model in the download cache.", *model)
      .with_fix("leave out --model to measure the disk that it would be downloaded to.");
}

Finding check_storage(const fs::path& place) {
  try {
    const auto file = large_file_in(place);
    return judge_storage(
        place, read_rate(file ? Descriptor(open(file->c_str(), O_RDONLY | O_CLOEXEC)) : write_nameless_file(place)));
  } catch (const std::system_error& error) {
    return {"storage", Verdict::Warning,
            fmt::format("{} could not be measured: {}.", place.string(), error.code().message()),
            "name a folder of weights, or one that can be written to, with --model."};
  }
}

Finding judge_storage(const fs::path& place, double bytes_per_second) {
  constexpr double kSlow = 200e6;
  const std::string message = fmt::format("{} gives one reader {:.0f} MB/s, or 100 GB in {:.1f} min.", place.string(),
                                          bytes_per_second / 1e6, 100e9 / bytes_per_second / 60);
  if (bytes_per_second >= kSlow) return {"storage", Verdict::Ok, message};
  return {"storage", Verdict::Warning, message, "keep the weights on a local SSD (under WSL, outside /mnt/c)."};
}

}  // namespace minke::doctor
