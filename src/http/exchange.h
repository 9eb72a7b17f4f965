#pragma once

#include <functional>
#include <string>

#include "http/message.h"

namespace minke::http {

// One request and the way back to its client. Any thread may use it, even once the server is gone, and no call blocks.
// The first answer counts. Dropping it before the answer is complete closes the connection.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const Request& request() const = 0;

  // Moves the body out of the request, so that a long answer does not keep it in memory.
  virtual std::string take_body() = 0;

  virtual void send(Response response) = 0;

  // Starts a reply of unknown length. `heartbeat` is sent whenever the stream has been silent for a while.
  virtual void begin_stream(std::string content_type, std::string heartbeat) = 0;
  virtual void write(std::string data) = 0;
  virtual void end_stream() = 0;

  // Whether the client lags behind what was written. A writer that waits for this to pass keeps the buffer bounded.
  virtual bool congested() const = 0;

  // Whether the client has left, or was dropped for not reading.
  virtual bool gone() const = 0;

  // `wake` runs on the server's thread when the client is gone, and whenever congestion has passed.
  virtual void watch(std::function<void()> wake) = 0;
};

}  // namespace minke::http
