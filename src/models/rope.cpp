#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace minke::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int kMaxRotatedWidth = 4096;

// `rope_scaling` comes first because it is what people add, by hand or by override, to lengthen a context.
Config rope_section(const Config& config) {
  if (auto scaling = config.section("rope_scaling")) return *scaling;
  return config.section("rope_parameters").value_or(Config::parse("{}", config.name()));
}

std::string rope_type(const Config& section) { return section.text("rope_type", section.text("type", "default")); }

double positive(const Config& config, std::string_view key, std::optional<double> fallback = {}) {
  const double value = config.number(key, fallback);
  if (value <= 0) throw InputError("{} in {} must be above zero, not {}.", key, config.name(), value);
  return value;
}

double rope_theta(const Config& config) {
  const Config section = rope_section(config);
  if (section.has("rope_theta")) return positive(section, "rope_theta");
  const auto parameters = config.section("rope_parameters");
  return positive(parameters && parameters->has("rope_theta") ? *parameters : config, "rope_theta", 10000);
}

int original_context(const Config& config, const Config& section) {
  return section.size("original_max_position_embeddings", config.size("max_position_embeddings"));
}

double yarn_magnitude(const Config& section, double strength) {
  return 1 + 0.1 * strength * std::log(std::max(section.number("factor"), 1.0));
}

// Slows each frequency by `factor`, except for the share of it that `kept(pair, frequency)` gives.
void stretch(Rope& rope, const Config& section, auto kept) {
  const double factor = positive(section, "factor");
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double frequency = rope.frequencies[pair];
    const double share = std::clamp(kept(static_cast<double>(pair), frequency), 0.0, 1.0);
    rope.frequencies[pair] = static_cast<float>(std::lerp(frequency / factor, frequency, share));
  }
}

void apply_llama3(Rope& rope, const Config& section, int original) {
  const double low = positive(section, "low_freq_factor");
  const double high = std::max(positive(section, "high_freq_factor"), low + 1e-9);
  stretch(rope, section, [&](double, double frequency) { return (original * frequency / kTurn - low) / (high - low); });
}

void apply_yarn(Rope& rope, const Config& section, int original, double theta) {
  const double width = 2.0 * static_cast<double>(rope.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return width * std::log(original / (turns * kTurn)) / (2 * std::log(theta));
  };
  double low = pair_that_turns(positive(section, "beta_fast", 32));
  double high = pair_that_turns(positive(section, "beta_slow", 1));
  if (section.flag("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, width - 1);
  if (low == high) high += 0.001;
  stretch(rope, section, [&](double pair, double) { return 1 - (pair - low) / (high - low); });

  const double rotated = section.number("mscale", 0);
  const double all = section.number("mscale_all_dim", 0);
  const double magnitude = rotated != 0 && all != 0 ? yarn_magnitude(section, rotated) / yarn_magnitude(section, all)
                                                    : yarn_magnitude(section, 1);
  rope.magnitude = static_cast<float>(section.number("attention_factor", magnitude));
}

// How a GGUF file gives Llama 3's scaling.
void apply_divisors(Rope& rope, const Config& section) {
  const std::vector<double> divisors = section.numbers("frequency_divisors");
  if (divisors.size() != rope.frequencies.size() || !std::ranges::all_of(divisors, [](double x) { return x > 0; })) {
    throw InputError("{} needs {} frequency divisors, each above zero.", section.name(), rope.frequencies.size());
  }
  for (size_t pair = 0; pair < divisors.size(); ++pair) rope.frequencies[pair] /= static_cast<float>(divisors[pair]);
}

}  // namespace

Rope read_rope(const Config& config, int width) {
  const Config section = rope_section(config);
  if (width < 2 || width % 2 != 0 || width > kMaxRotatedWidth) {
    throw InputError("{} gives RoPE a width of {}, which must be even and from 2 to {}.", config.name(), width,
                     kMaxRotatedWidth);
  }
  if (section.number("partial_rotary_factor", config.number("partial_rotary_factor", 1)) != 1) {
    throw InputError("{} sets partial_rotary_factor, and minke rotates only whole heads.", config.name());
  }

  const double theta = rope_theta(config);
  Rope rope;
  for (int i = 0; i < width; i += 2) rope.frequencies.push_back(static_cast<float>(std::pow(theta, -1.0 * i / width)));

  const std::string type = rope_type(section);
  if (type == "linear") {
    stretch(rope, section, [](double, double) { return 0.0; });
  } else if (type == "llama3") {
    apply_llama3(rope, section, original_context(config, section));
  } else if (type == "yarn") {
    apply_yarn(rope, section, original_context(config, section), theta);
  } else if (type != "default") {
    throw InputError("{} asks for RoPE type {:.40}, and minke knows default, linear, llama3 and yarn.", config.name(),
                     type);
  }
  if (section.has("frequency_divisors")) apply_divisors(rope, section);
  return rope;
}

double yarn_softmax_factor(const Config& config) {
  const Config section = rope_section(config);
  if (rope_type(section) == "default") return 1;
  return std::pow(yarn_magnitude(section, section.number("mscale_all_dim", 0)), 2);
}

int context_length(const Config& config) {
  const int stated = config.size("max_position_embeddings");
  const Config section = rope_section(config);
  if (rope_type(section) != "yarn") return stated;
  // Qwen's instructions add YaRN and leave max_position_embeddings as it was.
  const double stretched = section.number("factor") * original_context(config, section);
  return static_cast<int>(std::clamp<double>(stretched, stated, 1 << 30));
}

}  // namespace minke::models
