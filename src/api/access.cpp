#include "api/access.h"

#include <algorithm>

#include <arpa/inet.h>

#include "api/responses.h"

namespace minke::api {
namespace {

using http::equal_ignoring_case;

bool is_listed(const std::vector<std::string>& allowed, std::string_view name) {
  return std::ranges::any_of(allowed, [&](std::string_view entry) {
    if (entry.ends_with('/')) entry.remove_suffix(1);
    return entry == "*" || equal_ignoring_case(entry, name);
  });
}

std::string_view host_of(std::string_view authority) {
  if (authority.starts_with('[')) return authority.substr(1, authority.find(']') - 1);
  return authority.substr(0, authority.find(':'));
}

bool is_loopback_name(std::string_view host) {
  in_addr address{};
  if (inet_pton(AF_INET, std::string(host).c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET || address.s_addr == INADDR_ANY;
  }
  return host == "::1" || equal_ignoring_case(host, "localhost");
}

bool is_same_origin(std::string_view origin, std::string_view authority) {
  const size_t mark = origin.find("://");
  return mark != std::string_view::npos && equal_ignoring_case(origin.substr(mark + 3), authority);
}

// The time taken depends on the guess's length alone.
bool is_key(std::string_view guess, std::string_view key) {
  volatile size_t difference = guess.size() ^ key.size();
  for (size_t i = 0; i < guess.size(); ++i) {
    difference = difference | static_cast<unsigned char>(guess[i] ^ key[i % key.size()]);
  }
  return difference == 0;
}

std::string_view bearer_token(const http::Request& head) {
  constexpr std::string_view kScheme = "Bearer ";
  std::string_view value = head.header("Authorization").value_or("");
  if (!equal_ignoring_case(value.substr(0, kScheme.size()), kScheme)) return {};
  value.remove_prefix(std::min(value.find_first_not_of(' ', kScheme.size()), value.size()));
  return value;
}

}  // namespace

std::optional<http::Response> Access::refuse_foreign(const http::Request& head) const {
  // A page can point a name of its own at 127.0.0.1, which makes its requests same-origin. Host gives that away.
  const std::optional<std::string_view> host = head.header("Host");
  if (on_loopback_ && host && !is_own_host(*host)) {
    return error_response(403, "The Host header does not name this machine; allow it with --allowed-hosts.");
  }
  const std::optional<std::string_view> origin = head.header("Origin");
  if (origin && !is_listed(settings_.allowed_origins, *origin) && !is_same_origin(*origin, host.value_or(" "))) {
    return error_response(403, "The Origin header names another site; allow it with --allowed-origins.");
  }
  return std::nullopt;
}

std::optional<http::Response> Access::refuse_keyless(const http::Request& head) const {
  if (settings_.api_key.empty() || is_key(bearer_token(head), settings_.api_key)) return std::nullopt;
  http::Response refusal = json_response(JsonText::object({{"error", "Unauthorized"}}), 401);
  refusal.headers.push_back({"WWW-Authenticate", "Bearer"});
  return refusal;
}

http::Headers Access::cors_headers(const http::Request& head) const {
  const std::optional<std::string_view> origin = head.header("Origin");
  if (!origin || !is_listed(settings_.allowed_origins, *origin)) return {};
  http::Headers headers = {{"Access-Control-Allow-Origin", std::string(*origin)}, {"Vary", "Origin"}};
  if (head.method == "OPTIONS") {
    const std::string_view wanted = head.header("Access-Control-Request-Headers").value_or("Content-Type");
    headers.push_back({"Access-Control-Allow-Methods", "GET, POST, PUT"});
    headers.push_back({"Access-Control-Allow-Headers", std::string(wanted)});
    headers.push_back({"Access-Control-Max-Age", "600"});
  }
  return headers;
}

bool Access::is_own_host(std::string_view authority) const {
  const std::string_view host = host_of(authority);
  return is_loopback_name(host) || equal_ignoring_case(host, settings_.host) ||
         is_listed(settings_.allowed_hosts, host) || is_listed(settings_.allowed_hosts, authority);
}

}  // namespace minke::api
