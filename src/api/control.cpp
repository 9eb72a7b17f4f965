// The routes that probe and steer the engine.
#include <charconv>
#include <chrono>

#include "api/generations.h"
#include "api/responses.h"
#include "api/routes.h"
#include "base/error.h"
#include "engine/engine.h"

namespace minke::api {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kProbeInterval = std::chrono::milliseconds(500);
constexpr auto kFlushInterval = std::chrono::milliseconds(50);
constexpr double kMaxFlushSeconds = 3600;

Clock::duration duration_of(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

http::Response health_response(bool healthy) { return {.status = healthy ? 200 : 503}; }

// Answers for a probe that is slow to come back: behind other requests that is to be expected, and alone it is not.
void watch_probe(const Call& call, Engine::Ticket ticket, const std::weak_ptr<void>& pending,
                 Clock::time_point deadline) {
  if (pending.expired()) return;
  Engine& engine = *call.context.model.engine;
  const bool busy = !call.generations.empty();
  if (busy || call.exchange->gone() || Clock::now() >= deadline) {
    call.exchange->send(health_response(busy && engine.status().healthy));
    return engine.abort(ticket);
  }
  call.workers->post([=] { watch_probe(call, ticket, pending, deadline); }, kProbeInterval);
}

Clock::duration read_flush_timeout(const http::Request& request) {
  const std::string text = request.parameter("timeout").value_or("0");
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  const bool in_range = seconds >= 0 && seconds <= kMaxFlushSeconds;
  if (error != std::errc() || end != text.data() + text.size() || !in_range) {
    throw InputError("`timeout` must be a number of seconds from 0 to {}.", kMaxFlushSeconds);
  }
  return duration_of(seconds);
}

void try_flush(const Call& call, Clock::time_point deadline) {
  call.context.model.engine->flush_cache([call, deadline](bool flushed) {
    if (flushed) return call.exchange->send({.content_type = "text/plain", .body = "Cache flushed.\n"});
    if (Clock::now() < deadline && !call.exchange->gone()) {
      return call.workers->post([call, deadline] { try_flush(call, deadline); }, kFlushInterval);
    }
    call.exchange->send(
        {.status = 400, .content_type = "text/plain", .body = "Cache not flushed: requests are running or waiting.\n"});
  });
}

}  // namespace

void answer_liveness(const Call& call) { call.exchange->send({}); }

void answer_health(const Call& call) {
  call.exchange->send(health_response(call.context.model.engine->status().healthy));
}

void answer_health_generate(const Call& call) {
  // The sink owns the token, so it expires when the engine is done with the probe.
  const auto token = std::make_shared<bool>();
  const std::optional<Engine::Ticket> ticket = call.context.model.engine->submit(
      {.prompt = {0}, .max_new_tokens = 1}, [exchange = call.exchange, token](const Update& update) {
        if (update.finish) exchange->send(health_response(update.finish == Finish::Length));
      });
  if (!ticket) return answer_health(call);
  const std::weak_ptr<void> pending = token;
  const Clock::time_point deadline = Clock::now() + duration_of(call.context.settings.health_check_timeout);
  call.workers->post([=] { watch_probe(call, *ticket, pending, deadline); }, kProbeInterval);
}

void answer_flush_cache(const Call& call) {
  try_flush(call, Clock::now() + read_flush_timeout(call.exchange->request()));
}

void answer_abort_request(const Call& call) {
  const bool all = call.body["abort_all"].boolean().value_or(false);
  call.generations.abort(all ? std::nullopt : call.body["rid"].required().string());
  call.exchange->send({});
}

}  // namespace minke::api
