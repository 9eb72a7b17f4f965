#pragma once

#include <optional>
#include <span>
#include <string>
#include <thread>

#include <sys/types.h>

namespace minke {

// `minke serve` as a child process on a free loopback port. It ends with this object, or with this process.
class PrivateServer {
 public:
  // Returns once the server is ready or has exited. Its log goes to stderr until then, and later only its errors.
  explicit PrivateServer(std::span<const std::string> flags);
  PrivateServer(const PrivateServer&) = delete;
  PrivateServer& operator=(const PrivateServer&) = delete;
  ~PrivateServer();

  // Nothing if the server did not come up.
  const std::optional<std::string>& url() const { return url_; }

  // Ends the server, and returns its exit status.
  int stop();

 private:
  pid_t process_ = 0;
  int status_ = 0;
  std::optional<std::string> url_;
  std::jthread log_reader_;
};

}  // namespace minke
