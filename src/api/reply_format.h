#pragma once

#include <span>
#include <string>

#include "api/choice.h"
#include "http/message.h"

namespace minke::api {

// How one request's dialect words its reply. One thread at a time uses it.
class ReplyFormat {
 public:
  virtual ~ReplyFormat() = default;

  // The reply when it is not streamed.
  virtual JsonText whole(std::span<const Choice> choices) = 0;
  virtual http::Response error(int status, std::string_view message) = 0;

  // The server-sent events that carry a choice's progress, if it takes any.
  virtual std::string events(const Choice& choice) = 0;
  // Those that end the stream, once every choice has ended.
  virtual std::string closing_events(std::span<const Choice> choices) = 0;
};

}  // namespace minke::api
