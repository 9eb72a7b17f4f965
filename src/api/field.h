#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/request_bytes.h"
#include "base/token.h"

namespace minke::api {

// A place in a JSON request, read by type. Null counts as absent. A wrong type or value throws an InputError that
// names the place, such as `messages[2].role`, and never quotes text.
class Field {
 public:
  Field() = default;

  // The text must hold an object, which lives as long as any field read from it. Throws NoRoom if reading it
  // would take more than `most_bytes`.
  static Field parse(std::string_view text, std::string_view what, uint64_t most_bytes = RequestBounds::kNone);

  explicit operator bool() const;
  bool is_explicit_null() const;
  bool is_string() const;
  bool is_number() const;
  bool is_list() const;
  bool is_object() const;
  const std::string& name() const { return name_; }
  const Json& json() const { return *value_; }

  // A member of an object. Every member of an absent field is absent.
  Field operator[](std::string_view key) const;
  std::vector<std::string_view> keys() const;
  Field member(size_t index) const;

  // The length of a list, which is 0 if absent.
  size_t size(size_t most = std::numeric_limits<size_t>::max()) const;
  Field item(size_t index) const;

  const Field& required() const;
  std::optional<bool> boolean() const;
  std::optional<std::string> string(size_t most_bytes = std::numeric_limits<size_t>::max()) const;
  // 16.0 is taken for 16.
  std::optional<int64_t> integer(int64_t least, int64_t most = std::numeric_limits<int64_t>::max()) const;
  // Any integer, signed or not, as its 64 bits.
  std::optional<uint64_t> bits() const;
  std::optional<double> number(double least, double most = std::numeric_limits<double>::max()) const;
  // One string, or a list of them.
  std::vector<std::string> strings(size_t most) const;
  std::vector<TokenId> token_ids(int vocabulary, size_t most = std::numeric_limits<size_t>::max()) const;

  // For features that minke lacks: each of these members must be absent, false, zero, empty or a list of such.
  void refuse_features(std::initializer_list<std::string_view> keys) const;

  // Throws "`name` <complaint>."
  [[noreturn]] void reject(std::string_view complaint) const;

 private:
  Field child(const Json* value, std::string name) const;
  void expect(bool is_right, std::string_view kind) const;

  std::shared_ptr<const Json> value_;
  std::string name_;
};

}  // namespace minke::api
