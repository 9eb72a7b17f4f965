#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "http/exchange.h"

namespace minke::http {

struct ServerLimits {
  int connections = 8192;
  size_t header_bytes = size_t{32} << 10;
  size_t body_bytes = size_t{32} << 20;
  size_t all_bodies_bytes = size_t{512} << 20;  // of the requests that are being read, or whose body is not yet taken
  size_t congestion_bytes = size_t{64} << 10;
  std::chrono::milliseconds idle = std::chrono::seconds(120);  // between requests; longer than clients pool for
  std::chrono::milliseconds read = std::chrono::seconds(120);  // from a request's first byte to its last
  std::chrono::milliseconds write = std::chrono::seconds(60);  // while the client takes no byte
  std::chrono::milliseconds heartbeat = std::chrono::seconds(2);
};

// Every method runs on the server's one thread, so it hands real work to another. None may throw.
class Handler {
 public:
  virtual ~Handler() = default;

  // May answer a request from its head alone, so that its body is never stored.
  virtual std::optional<Response> screen(const Request& head) = 0;

  virtual void handle(std::shared_ptr<Exchange> exchange) = 0;

  // Words an error that the server found.
  virtual Response error(int status, std::string_view message) = 0;

  // Headers to add to whichever answer the request gets. `head` holds as much as could be read.
  virtual Headers common_headers(const Request& head) = 0;
};

// An HTTP/1.1 server.
class Server {
 public:
  // Takes the port, or throws an InputError. Clients wait until start().
  Server(const std::string& host, int port, const ServerLimits& limits = {});
  ~Server();

  int port() const;
  bool on_loopback() const;

  // The handler stays alive until stop() has returned.
  void start(Handler& handler);

  // Lowers the limits on one body and on all, if they are above `bytes`.
  void limit_bodies(size_t bytes);

  // Waits until every request that was read has been answered and sent. False if `patience` ran out first.
  bool wait_until_idle(std::chrono::milliseconds patience);

  // Closes the port and every connection.
  void stop();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace minke::http
