#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace minke {

namespace stage {

inline constexpr const char* kPlanning = "planning";
inline constexpr const char* kDownloading = "downloading";
inline constexpr const char* kLoading = "loading weights";
inline constexpr const char* kWarmingUp = "warming up";
inline constexpr const char* kServing = "serving";

}  // namespace stage

// Takes start-up through its stages, from planning on, and times them.
class Stages {
 public:
  Stages();

  void enter(const char* name);

  // Enters the serving stage, and logs how long each of the others took.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  Clock::time_point entered_ = start_;
  std::vector<std::string> times_;
};

}  // namespace minke
