#include "text/jinja/budget.h"

#include <algorithm>

#include "base/error.h"

namespace minke::jinja {
namespace {

constexpr size_t kStepsPerInputValue = 400;
constexpr size_t kStepsPerInputByte = 4;
constexpr size_t kMostSteps = 64'000'000;

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget() { current_budget = this; }

Budget::~Budget() { current_budget = nullptr; }

void Budget::allow_for_input(size_t values, size_t bytes) {
  if (current_budget == nullptr) return;
  size_t& allowed = current_budget->allowed_;
  allowed = std::min(kMostSteps, allowed + values * kStepsPerInputValue + bytes * kStepsPerInputByte);
}

void Budget::spend(size_t steps) {
  if (current_budget == nullptr) return;
  current_budget->spent_ += steps;
  if (current_budget->spent_ > current_budget->allowed_) {
    throw InputError("The conversation takes more than the limit of {} steps to render.", current_budget->allowed_);
  }
}

void Budget::spend_on_text(size_t size, size_t added) {
  if (size + added > kMaxTextBytes)
    throw InputError("A text of the prompt is past the limit of {} bytes.", kMaxTextBytes);
  spend_bytes(added);
}

Descent::Descent(int& depth, int limit) : depth_(depth) { check_nesting(++depth_, limit); }

void check_nesting(int depth, int limit) {
  if (depth > limit) throw InputError("it nests deeper than the limit of {} levels", limit);
}

}  // namespace minke::jinja
