#include "weights/weight.h"

#include <array>
#include <utility>

namespace minke {

std::string_view layout_name(Layout layout) {
  return std::array{"float32", "float16", "bfloat16", "int8", "coded"}[std::to_underlying(layout)];
}

std::string Format::name() const {
  if (layout != Layout::Coded) return std::string(layout_name(layout));
  return is_integer() ? std::to_string(coding.bits) + "-bit" : "fp8";
}

std::string_view kind_name(WeightKind kind) {
  return std::array{"embedding", "output head", "attention", "latent projections", "dense MLPs", "experts",
                    "routers",   "norms",       "biases"}[std::to_underlying(kind)];
}

}  // namespace minke
