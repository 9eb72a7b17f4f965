#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "checkpoint/weight_file.h"

namespace minke::gguf {

class Cursor;

// The keys of a GGUF file. Without a fallback a key is required, and a missing key or a value of the wrong type throws
// an InputError that names both it and the file. Lists stay in the file until they are asked for.
class Metadata {
 public:
  // The cursor's file outlives this.
  Metadata(Cursor& cursor, uint64_t keys);

  const WeightFile& file() const { return *file_; }

  bool has(std::string_view key) const { return values_.contains(key); }
  int count(std::string_view key, std::optional<int> fallback = {}) const;
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;

  uint64_t length(std::string_view list) const;
  std::vector<double> numbers(std::string_view list) const;
  void for_each_text(std::string_view list, const std::function<void(std::string_view)>& visit) const;

 private:
  struct List {
    uint32_t type;
    uint64_t length;
    uint64_t position;
  };
  using Value = std::variant<double, std::string, List>;

  static Value read_value(Cursor& cursor, std::string_view key);
  template <class T>
  const T& require(std::string_view key, std::string_view wanted) const;
  [[noreturn]] void reject(std::string_view key, std::string_view wanted) const;

  const WeightFile* file_;
  std::map<std::string, Value, std::less<>> values_;
};

}  // namespace minke::gguf
