#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace minke::api {

// A request does not fit in memory: a 503 if that is because of others, and a 413 if it never would.
class NoRoom : public std::runtime_error {
 public:
  NoRoom(int code, const std::string& message) : std::runtime_error(message), status(code) {}

  static NoRoom ever(uint64_t needed, uint64_t bound);

  int status;
};

// The bytes that all requests hold together. It may outlive the server.
using HeldBytes = std::shared_ptr<std::atomic<uint64_t>>;

// One request's part of them.
class Lease {
 public:
  Lease(HeldBytes all, uint64_t bound) : all_(std::move(all)), bound_(bound) {}
  Lease(Lease&&) = default;
  Lease& operator=(Lease&&) = delete;
  ~Lease();

  // Throws NoRoom, and then holds what it held before.
  void grow(uint64_t bytes);

 private:
  HeldBytes all_;
  uint64_t bound_;
  uint64_t own_ = 0;
};

}  // namespace minke::api
