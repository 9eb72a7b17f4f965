#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "options/settings.h"

namespace minke::api {

// 32 hex digits that nobody can guess, since an id is enough to abort a request.
std::string new_request_id();

// The seed of a prompt's choice number `sample`. The first choice is the same whatever `n` is.
uint64_t seed_of_sample(uint64_t seed, int sample);

// Seeds for the requests that bring none. Any thread may draw.
class SeedSource {
 public:
  explicit SeedSource(const Settings& settings);

  uint64_t draw();

 private:
  bool deterministic_;
  uint64_t stream_;
  std::atomic<uint64_t> drawn_ = 0;
};

}  // namespace minke::api
