#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "http/exchange.h"

namespace minke::http {

// The writing side of a connection. Only the server's thread uses it.
class Wire {
 public:
  virtual ~Wire() = default;

  virtual void respond(const Response& response) = 0;
  virtual void begin_stream(std::string_view content_type, std::string heartbeat) = 0;
  virtual void write(std::string_view data) = 0;
  virtual void end_stream() = 0;
  virtual void close() = 0;
};

// What the calls of one server share. It may outlive the server.
struct Switchboard {
  std::function<void(std::function<void()>)> post;  // to the server's thread, if there still is one
  size_t congestion_bytes = 0;
  std::atomic<size_t> body_bytes = 0;
};

// The server's Exchange: it carries each use over to the connection's thread.
class Call final : public Exchange, public std::enable_shared_from_this<Call> {
 public:
  Call(std::shared_ptr<Switchboard> board, std::weak_ptr<Wire> wire)
      : board_(std::move(board)), wire_(std::move(wire)) {}
  ~Call() override;

  const Request& request() const override { return request_; }
  std::string take_body() override;
  void send(Response response) override;
  void begin_stream(std::string content_type, std::string heartbeat) override;
  void write(std::string data) override;
  void end_stream() override;
  bool congested() const override { return unsent_ > board_->congestion_bytes; }
  bool gone() const override { return gone_; }
  void watch(std::function<void()> wake) override;

  // The rest is for the connection.
  void set_head(Request head) { request_ = std::move(head); }
  // Counts a body of this size until it is taken or the call ends, and returns the size of all bodies.
  size_t charge_body(size_t size);
  // From now on an answer is owed.
  void open(std::string body);
  void note_sent(size_t bytes);
  void note_gone();

 private:
  enum class Stage { Reading, Unanswered, Streaming, Answered };

  bool advance(Stage from, Stage to) { return stage_.compare_exchange_strong(from, to); }
  void on_wire(std::function<void(Wire&)> task) const;

  std::shared_ptr<Switchboard> board_;
  std::weak_ptr<Wire> wire_;
  Request request_;
  size_t charged_ = 0;
  std::function<void()> wake_ = [] {};
  std::atomic<Stage> stage_ = Stage::Reading;
  std::atomic<size_t> unsent_ = 0;
  std::atomic<bool> gone_ = false;
};

}  // namespace minke::http
