#pragma once

#include <optional>

#include "http/message.h"
#include "options/settings.h"

namespace minke::api {

// Decides who may use the server: it keeps out web pages of other sites, and clients without the key.
class Access {
 public:
  Access(const Settings& settings, bool on_loopback) : settings_(settings), on_loopback_(on_loopback) {}

  // A 403 for a foreign Host or Origin.
  std::optional<http::Response> refuse_foreign(const http::Request& head) const;

  // A 401 if a key is set and the request lacks it.
  std::optional<http::Response> refuse_keyless(const http::Request& head) const;

  // Empty unless the request comes from an origin that a flag allows.
  http::Headers cors_headers(const http::Request& head) const;

 private:
  bool is_own_host(std::string_view authority) const;

  const Settings& settings_;
  bool on_loopback_;
};

}  // namespace minke::api
