#include "checkpoint/config.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace minke {

Config::Config(Json json, std::string name)
    : json_(std::make_shared<const Json>(std::move(json))), name_(std::move(name)) {
  if (!json_->is_object()) throw InputError("{} must hold a JSON object, not {}.", name_, json_->type_name());
}

Config Config::parse(std::string_view text, std::string name) {
  Json json = parse_json(text, name);
  return {std::move(json), std::move(name)};
}

const Json* Config::find(std::string_view key) const {
  const auto found = json_->find(key);
  return found == json_->end() || found->is_null() ? nullptr : &*found;
}

const Json& Config::require(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) throw InputError("{} has no value for {}.", name_, key);
  return *value;
}

std::vector<const Json*> Config::items(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array()) return {value};
  std::vector<const Json*> items;
  for (const Json& item : *value) items.push_back(&item);
  return items;
}

void Config::reject(std::string_view key, const Json& value, std::string_view wanted) const {
  throw InputError("{} in {} must be {}, not {:.60}.", key, name_, wanted, dump_json(value));
}

int Config::whole(std::string_view key, const Json& value, int least) const {
  constexpr int kMost = 1 << 30;
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < least || number > kMost || number != std::floor(number)) {
    reject(key, value, fmt::format("a whole number from {} to {}", least, kMost));
  }
  return static_cast<int>(number);
}

double Config::real(std::string_view key, const Json& value) const {
  if (!value.is_number()) reject(key, value, "a number");
  return value.get<double>();
}

std::string Config::string(std::string_view key, const Json& value) const {
  if (!value.is_string()) reject(key, value, "a string");
  return value.get<std::string>();
}

bool Config::has(std::string_view key) const { return find(key) != nullptr; }

bool Config::is_null(std::string_view key) const { return json_->contains(key) && !has(key); }

int Config::size(std::string_view key, std::optional<int> fallback) const {
  return fallback && !has(key) ? *fallback : whole(key, require(key), 1);
}

int Config::count(std::string_view key, std::optional<int> fallback) const {
  return fallback && !has(key) ? *fallback : whole(key, require(key), 0);
}

double Config::number(std::string_view key, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : real(key, require(key));
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) reject(key, *value, "true or false");
  return value->get<bool>();
}

std::string Config::text(std::string_view key, std::optional<std::string> fallback) const {
  return fallback && !has(key) ? std::move(*fallback) : string(key, require(key));
}

std::vector<int> Config::counts(std::string_view key) const {
  std::vector<int> counts;
  for (const Json* item : items(key)) counts.push_back(whole(key, *item, 0));
  return counts;
}

std::vector<double> Config::numbers(std::string_view key) const {
  std::vector<double> numbers;
  for (const Json* item : items(key)) numbers.push_back(real(key, *item));
  return numbers;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  std::vector<std::string> texts;
  for (const Json* item : items(key)) texts.push_back(string(key, *item));
  return texts;
}

std::optional<Config> Config::section(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  return Config(*value, fmt::format("{} of {}", key, name_));
}

std::vector<Config> Config::sections(std::string_view key) const {
  std::vector<Config> sections;
  for (const Json* item : items(key)) sections.emplace_back(*item, fmt::format("{} of {}", key, name_));
  return sections;
}

}  // namespace minke
