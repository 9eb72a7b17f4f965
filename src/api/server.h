#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "api/served_model.h"

namespace minke {

struct Settings;

// The HTTP API of one model, served on threads of its own.
class ApiServer {
 public:
  // Takes the port, or throws an InputError that says why it cannot. Until serve(), every route but /liveness answers
  // 503 and names the stage that the process is in.
  explicit ApiServer(const Settings& settings);
  ~ApiServer();

  // The port that was taken, which is a free one if the settings ask for 0.
  int port() const;

  // Such as "http://127.0.0.1:30000".
  std::string url() const;

  void serve(ServedModel model);

  // Answers new requests with 503, and returns true once those in flight have been answered and sent. Returns false if
  // some are left after `patience`. It may be called again, such as to look for a second signal in between.
  bool drain(std::chrono::milliseconds patience);

  // Answers the requests in flight, and all new ones, with a 503 that gives the reason. Call it at most once.
  void fail(const std::string& reason);

  // Aborts what is left, tells its clients so, and closes the port. From then on the model is not touched. The
  // destructor does the same, so call this first only if the server outlives the model.
  void stop();

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace minke
