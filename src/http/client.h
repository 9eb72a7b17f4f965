#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "http/message.h"

namespace minke::http {

// No whole answer came: nothing listens there, or the connection broke.
class ConnectionError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Fetch {
  std::string url;
  Headers headers;
  std::string json;  // if there is any, it is posted
  // Takes the data of each event if the answer is an event stream, which then leaves no body.
  std::function<void(std::string_view)> on_event;
  // Asked at least once a second. True hangs up, and what has arrived is returned.
  std::function<bool()> cancelled;
};

// Blocks until the answer has ended. Follows no redirect, and reaches loopback without a proxy.
Response fetch(const Fetch& request);

}  // namespace minke::http
