#include "http/call.h"

#include <utility>

namespace minke::http {

Call::~Call() {
  charge_body(0);
  if (stage_ == Stage::Unanswered || stage_ == Stage::Streaming) on_wire(&Wire::close);
}

std::string Call::take_body() {
  charge_body(0);
  return std::move(request_.body);
}

void Call::send(Response response) {
  if (!advance(Stage::Unanswered, Stage::Answered)) return;
  on_wire([response = std::move(response)](Wire& wire) { wire.respond(response); });
}

void Call::begin_stream(std::string content_type, std::string heartbeat) {
  if (!advance(Stage::Unanswered, Stage::Streaming)) return;
  on_wire([type = std::move(content_type), heartbeat = std::move(heartbeat)](Wire& wire) {
    wire.begin_stream(type, heartbeat);
  });
}

void Call::write(std::string data) {
  if (stage_ != Stage::Streaming || data.empty()) return;
  unsent_ += data.size();
  on_wire([data = std::move(data)](Wire& wire) { wire.write(data); });
}

void Call::end_stream() {
  if (advance(Stage::Streaming, Stage::Answered)) on_wire(&Wire::end_stream);
}

void Call::watch(std::function<void()> wake) {
  board_->post([self = shared_from_this(), wake = std::move(wake)] {
    self->wake_ = wake;
    if (self->gone_) wake();
  });
}

size_t Call::charge_body(size_t size) { return board_->body_bytes += size - std::exchange(charged_, size); }

void Call::open(std::string body) {
  request_.body = std::move(body);
  stage_ = Stage::Unanswered;
}

void Call::note_sent(size_t bytes) {
  if (unsent_.fetch_sub(bytes) > board_->congestion_bytes) wake_();
}

void Call::note_gone() {
  gone_ = true;
  wake_();
}

void Call::on_wire(std::function<void(Wire&)> task) const {
  board_->post([wire = wire_, task = std::move(task)] {
    if (const auto alive = wire.lock()) task(*alive);
  });
}

}  // namespace minke::http
