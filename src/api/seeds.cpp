#include "api/seeds.h"

#include <cerrno>
#include <system_error>

#include <fmt/format.h>
#include <unistd.h>

#include "base/random.h"

namespace minke::api {
namespace {

constexpr uint64_t kDeterministicSeed = 42;

uint64_t system_random() {
  uint64_t value = 0;
  if (getentropy(&value, sizeof value) != 0) throw std::system_error(errno, std::generic_category(), "getentropy");
  return value;
}

}  // namespace

std::string new_request_id() { return fmt::format("{:016x}{:016x}", system_random(), system_random()); }

uint64_t seed_of_sample(uint64_t seed, int sample) {
  // The sampler draws from the stream that `seed` names, so the seeds come from another.
  return sample == 0 ? seed : random_bits(~seed, sample);
}

SeedSource::SeedSource(const Settings& settings)
    : deterministic_(settings.enable_deterministic_inference),
      stream_(settings.random_seed ? static_cast<uint64_t>(*settings.random_seed) : system_random()) {}

uint64_t SeedSource::draw() { return deterministic_ ? kDeterministicSeed : random_bits(stream_, drawn_++); }

}  // namespace minke::api
