#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace minke {

// The bytes of one file of a checkpoint, on disk or still on the hub. Failures are InputErrors that name it.
class WeightFile {
 public:
  WeightFile(std::string name, uint64_t size) : name_(std::move(name)), size_(size) {}
  virtual ~WeightFile() = default;

  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }

  // Thread-safe for a file on disk.
  virtual void read(uint64_t offset, std::span<std::byte> out) const = 0;

  // Throws unless the file has at least this many bytes.
  void require_bytes(uint64_t needed) const;
  [[noreturn]] void fail(std::string_view damage) const;

 private:
  std::string name_;
  uint64_t size_;
};

// Refuses anything but a regular file, and a Git LFS pointer.
std::unique_ptr<WeightFile> open_weight_file(const std::filesystem::path& path);

}  // namespace minke
