#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace minke::http {

struct Header {
  std::string name;
  std::string value;
};

using Headers = std::vector<Header>;

struct Request {
  std::string method;
  std::string path;   // as sent, with its percent escapes
  std::string query;  // what follows the question mark
  Headers headers;
  std::string body;

  std::optional<std::string_view> header(std::string_view name) const;
  std::optional<std::string> parameter(std::string_view name) const;
};

struct Response {
  int status = 200;
  std::string content_type;
  std::string body;
  Headers headers;
};

// Compares as HTTP compares names: ASCII letters match in either case.
bool equal_ignoring_case(std::string_view left, std::string_view right);

// A percent sign that starts no escape stays as it is.
std::string percent_decode(std::string_view text);

}  // namespace minke::http
