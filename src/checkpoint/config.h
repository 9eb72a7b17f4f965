#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace minke {

// Typed reads of a JSON settings file, such as config.json. A null counts as absent, unknown keys are ignored, and a
// value of the wrong type throws an InputError that names the file and the key.
class Config {
 public:
  // `name` is what errors call the file.
  Config(Json json, std::string name);
  static Config parse(std::string_view text, std::string name);

  const Json& json() const { return *json_; }
  const std::string& name() const { return name_; }

  bool has(std::string_view key) const;
  // Present with a null value, which for a few keys differs from leaving them out.
  bool is_null(std::string_view key) const;

  // A positive whole number, however it is spelt: 4096, 4096.0 or 4.096e3. Without a fallback the key is required.
  int size(std::string_view key, std::optional<int> fallback = {}) const;
  // The same, but zero is allowed.
  int count(std::string_view key, std::optional<int> fallback = {}) const;
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string> fallback = {}) const;

  // One value or a list of them; empty if absent.
  std::vector<int> counts(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;

  std::optional<Config> section(std::string_view key) const;
  std::vector<Config> sections(std::string_view key) const;

 private:
  const Json* find(std::string_view key) const;
  const Json& require(std::string_view key) const;
  std::vector<const Json*> items(std::string_view key) const;
  int whole(std::string_view key, const Json& value, int least) const;
  double real(std::string_view key, const Json& value) const;
  std::string string(std::string_view key, const Json& value) const;
  [[noreturn]] void reject(std::string_view key, const Json& value, std::string_view wanted) const;

  std::shared_ptr<const Json> json_;
  std::string name_;
};

}  // namespace minke
