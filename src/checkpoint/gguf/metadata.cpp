#include "checkpoint/gguf/metadata.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "checkpoint/gguf/cursor.h"

namespace minke::gguf {
namespace {

constexpr uint32_t kText = 8;
constexpr uint32_t kList = 9;

struct NumberType {
  uint64_t bytes = 0;
  double (*read)(Cursor&) = nullptr;
};

template <class T>
constexpr NumberType kNumber{sizeof(T), [](Cursor& cursor) { return static_cast<double>(cursor.read<T>()); }};

const NumberType& number_type(uint32_t type, const WeightFile& file, std::string_view key) {
  // By the format's ids. A boolean is the byte before text.
  static constexpr std::array kTypes{kNumber<uint8_t>,  kNumber<int8_t>,  kNumber<uint16_t>, kNumber<int16_t>,
                                     kNumber<uint32_t>, kNumber<int32_t>, kNumber<float>,    kNumber<uint8_t>,
                                     NumberType{},      NumberType{},     kNumber<uint64_t>, kNumber<int64_t>,
                                     kNumber<double>};
  if (type < kTypes.size() && kTypes[type].bytes > 0) return kTypes[type];
  file.fail(fmt::format("the key {:.100} holds values of the unexpected type {}", key, type));
}

}  // namespace

Metadata::Metadata(Cursor& cursor, uint64_t keys) : file_(&cursor.file()) {
  for (; keys > 0; --keys) {
    const std::string key(cursor.read_text());
    if (!values_.emplace(key, read_value(cursor, key)).second) file_->fail(fmt::format("it has {:.100} twice", key));
  }
}

Metadata::Value Metadata::read_value(Cursor& cursor, std::string_view key) {
  const auto type = cursor.read<uint32_t>();
  if (type == kText) return std::string(cursor.read_text());
  if (type != kList) return number_type(type, cursor.file(), key).read(cursor);

  const List list{cursor.read<uint32_t>(), cursor.read<uint64_t>(), cursor.position()};
  if (list.type == kText) {
    for (uint64_t i = 0; i < list.length; ++i) cursor.read_text();
  } else {
    cursor.skip(list.length, number_type(list.type, cursor.file(), key).bytes);
  }
  return list;
}

template <class T>
const T& Metadata::require(std::string_view key, std::string_view wanted) const {
  const auto found = values_.find(key);
  if (found == values_.end()) throw InputError("{} has no value for {}.", file_->name(), key);
  if (!std::holds_alternative<T>(found->second)) reject(key, wanted);
  return std::get<T>(found->second);
}

void Metadata::reject(std::string_view key, std::string_view wanted) const {
  throw InputError("{} in {} must be {}.", key, file_->name(), wanted);
}

int Metadata::count(std::string_view key, std::optional<int> fallback) const {
  constexpr int kMost = 1 << 30;
  const double value = number(key, fallback);
  if (value < 0 || value > kMost || value != std::floor(value)) {
    reject(key, fmt::format("a whole number from 0 to {}, not {}", kMost, value));
  }
  return static_cast<int>(value);
}

double Metadata::number(std::string_view key, std::optional<double> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const double value = require<double>(key, "one number");
  if (!std::isfinite(value)) reject(key, "finite");
  return value;
}

bool Metadata::flag(std::string_view key, bool fallback) const {
  return has(key) ? require<double>(key, "true or false") != 0 : fallback;
}

std::string Metadata::text(std::string_view key, std::optional<std::string_view> fallback) const {
  return fallback && !has(key) ? std::string(*fallback) : require<std::string>(key, "a string");
}

uint64_t Metadata::length(std::string_view list) const { return require<List>(list, "a list").length; }

std::vector<double> Metadata::numbers(std::string_view list) const {
  const auto& [type, length, position] = require<List>(list, "a list");
  const auto read = number_type(type, *file_, list).read;
  Cursor cursor(*file_, position);
  std::vector<double> numbers(length);
  for (double& number : numbers) number = read(cursor);
  return numbers;
}

void Metadata::for_each_text(std::string_view list, const std::function<void(std::string_view)>& visit) const {
  const auto& [type, length, position] = require<List>(list, "a list");
  if (type != kText) reject(list, "a list of strings");
  Cursor cursor(*file_, position);
  for (uint64_t i = 0; i < length; ++i) visit(cursor.read_text());
}

}  // namespace minke::gguf
