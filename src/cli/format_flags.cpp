#include "cli/format_flags.h"

#include <fmt/format.h>

#include "base/split.h"

namespace minke {

std::vector<std::string> note_format_flags(const Settings& settings, const Scheme& scheme,
                                           const ExpertFolder* experts) {
  std::vector<std::string> notes;
  const std::string& named = settings.quantization;
  const bool names_a_format = !named.empty() && !list_contains("w8a8_int8 w4a8", named);
  if (names_a_format && !list_contains(scheme.flag_values, named)) {
    notes.push_back(fmt::format("--quantization {} is without effect, because the checkpoint{}.", named,
                                scheme.method.empty() ? " is not in that format" : "'s format is " + scheme.method));
  }
  if (settings.kt_method.empty()) return notes;
  if (settings.kt_weight_path.empty()) {
    notes.emplace_back("--kt-method is without effect, because there is no --kt-weight-path.");
  } else if (experts != nullptr && lower_case(settings.kt_method) != lower_case(experts->method())) {
    notes.push_back(fmt::format("--kt-method {:.40} is without effect, because the experts in {} are {}.",
                                settings.kt_method, settings.kt_weight_path, experts->method()));
  }
  return notes;
}

}  // namespace minke
