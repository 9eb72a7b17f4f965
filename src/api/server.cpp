#include "api/server.h"

#include <algorithm>
#include <array>
#include <atomic>

#include <malloc.h>

#include "api/access.h"
#include "api/generations.h"
#include "api/responses.h"
#include "api/routes.h"
#include "base/activity.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/split.h"
#include "http/server.h"

namespace minke {
namespace api {
namespace {

// Large bodies have threads of their own, so that small requests never queue behind them.
constexpr size_t kLargeBodyBytes = size_t{64} << 10;
constexpr size_t kHugeBodyBytes = size_t{1} << 20;
constexpr int kSmallRequestThreads = 4;
constexpr int kLargeRequestThreads = 2;
constexpr int kReplyThreads = 2;
// How long stop() lets clients take the news that their requests were aborted.
constexpr auto kFarewell = std::chrono::seconds(1);
constexpr const char* kStopping = "The server is shutting down.";

struct Route {
  std::string_view path;  // one that ends in a slash also takes what lies below it
  std::string_view methods;
  void (*answer)(const Call&);
  http::Response (*error)(int status, std::string_view message) = error_response;

  bool takes_json() const { return methods.starts_with("POST"); }
  bool is_probe() const { return path.starts_with("/health") || answer == answer_liveness; }
};

constexpr std::string_view kRead = "GET, HEAD";
constexpr auto kRoutes = std::to_array<Route>({
    {"/generate", "POST, PUT", answer_generate, native_error_response},
    {"/v1/chat/completions", "POST", answer_chat_completions},
    {"/v1/completions", "POST", answer_completions},
    {"/tokenize", "POST", answer_tokenize},
    {"/v1/tokenize", "POST", answer_tokenize},
    {"/detokenize", "POST", answer_detokenize},
    {"/v1/detokenize", "POST", answer_detokenize},
    {"/v1/models", kRead, answer_models},
    {kModelPathPrefix, kRead, answer_model},
    {"/model_info", kRead, answer_model_info},
    {"/get_model_info", kRead, answer_model_info},
    {"/server_info", kRead, answer_server_info},
    {"/get_server_info", kRead, answer_server_info},
    {"/liveness", kRead, answer_liveness},
    {"/health", kRead, answer_health},
    {"/health_generate", kRead, answer_health_generate},
    {"/flush_cache", "GET, POST", answer_flush_cache},
    {"/abort_request", "POST", answer_abort_request},
});

const Route* find_route(std::string_view path) {
  const auto route = std::ranges::find_if(kRoutes, [&](const Route& candidate) {
    return candidate.path.ends_with('/') ? path.starts_with(candidate.path) : path == candidate.path;
  });
  return route == kRoutes.end() ? nullptr : &*route;
}

bool is_json_type(std::string_view content_type) {
  return http::equal_ignoring_case(content_type.substr(0, content_type.find_first_of("; ")), "application/json");
}

std::optional<http::Response> refuse_misuse(const Route* route, const http::Request& head) {
  if (!route) return error_response(404, "This server has no such route.");
  if (!list_contains(route->methods, head.method, ", ")) {
    http::Response refusal = error_response(405, fmt::format("{} takes only {}.", route->path, route->methods));
    refusal.headers.push_back({"Allow", std::string(route->methods)});
    return refusal;
  }
  if (route->takes_json() && head.path.starts_with("/v1/") && !is_json_type(head.header("Content-Type").value_or(""))) {
    return error_response(400, "The Content-Type header must be application/json.");
  }
  return std::nullopt;
}

http::Response unavailable(std::string_view stage, std::string_view message) {
  JsonText error = error_object(503, message);
  error.add("stage", stage);
  return json_response(std::move(error), 503);
}

http::Response still_starting() {
  const Activity now = current_activity();
  const std::string progress = now.total_bytes > 0 ? ", " + describe_progress(now.done_bytes, now.total_bytes, 0) : "";
  return unavailable(now.stage, fmt::format("The server is starting: {}{}.", now.stage, progress));
}

void run_route(const Route& route, Call call) {
  if (call.exchange->gone()) return;
  // A body that cannot be parsed is worded alike on every route.
  auto* word_error = error_response;
  try {
    if (route.takes_json()) {
      call.body =
          Field::parse(call.exchange->take_body(), "The request body", call.context.model.request_bounds.parsing);
    }
    word_error = route.error;
    route.answer(call);
  } catch (const InputError& error) {
    call.exchange->send(word_error(400, error.what()));
  } catch (const NoRoom& error) {
    call.exchange->send(error_response(error.status, error.what()));
  } catch (const std::exception& error) {
    log::error("{} failed: {}", route.path, error.what());
    call.exchange->send(word_error(500, error.what()));
  }
}

}  // namespace
}  // namespace api

class ApiServer::Service final : public http::Handler {
 public:
  explicit Service(const Settings& settings)
      : context_(settings),
        http_(settings.host, settings.port),
        access_(context_.settings, http_.on_loopback()),
        generations_(context_, replies_) {
    context_.settings.port = http_.port();
    http_.start(*this);
  }

  ~Service() override { stop(); }

  const Settings& settings() const { return context_.settings; }

  void serve(ServedModel model) {
    http_.limit_bodies(model.request_bounds.bodies);
    context_.model = std::move(model);
    stage_ = Stage::Serving;
  }

  bool drain(std::chrono::milliseconds patience) {
    stage_ = Stage::Stopping;
    return http_.wait_until_idle(patience);
  }

  void fail(const std::string& reason) {
    failure_ = reason;
    failed_ = true;
    generations_.shut_down(reason);
  }

  void stop() {
    generations_.shut_down(api::kStopping);
    drain(api::kFarewell);
    http_.stop();
    small_requests_.stop();
    large_requests_.stop();
    replies_->stop();
  }

  std::optional<http::Response> screen(const http::Request& head) override {
    if (auto refusal = access_.refuse_foreign(head)) return refusal;
    if (head.method == "OPTIONS") return http::Response{.status = 204};
    const api::Route* route = api::find_route(head.path);
    if (!route || !route->is_probe()) {
      if (auto refusal = access_.refuse_keyless(head)) return refusal;
    }
    if (auto refusal = api::refuse_misuse(route, head)) return refusal;
    if (route->answer == api::answer_liveness) return std::nullopt;
    if (failed_) return api::unavailable("failed", failure_);
    const Stage stage = stage_;
    if (stage == Stage::Serving) return std::nullopt;
    return stage == Stage::Starting ? api::still_starting() : api::unavailable("stopping", api::kStopping);
  }

  void handle(std::shared_ptr<http::Exchange> exchange) override {
    const api::Route& route = *api::find_route(exchange->request().path);
    const size_t size = exchange->request().body.size();
    const api::Call call{context_, generations_, replies_, std::move(exchange)};
    // Probes cost next to nothing, and must not wait for a worker.
    if (route.is_probe()) return api::run_route(route, call);
    (size > api::kLargeBodyBytes ? large_requests_ : small_requests_).post([&route, call, size] {
      api::run_route(route, call);
      // The memory plan has no room for what the allocator would keep of a huge request.
      if (size > api::kHugeBodyBytes) malloc_trim(0);
    });
  }

  http::Response error(int status, std::string_view message) override { return api::error_response(status, message); }

  http::Headers common_headers(const http::Request& head) override { return access_.cors_headers(head); }

 private:
  enum class Stage { Starting, Serving, Stopping };

  api::Context context_;
  http::Server http_;
  api::Access access_;
  std::shared_ptr<api::Workers> replies_ = std::make_shared<api::Workers>(api::kReplyThreads);
  api::Workers small_requests_{api::kSmallRequestThreads};
  api::Workers large_requests_{api::kLargeRequestThreads};
  api::Generations generations_;
  std::atomic<Stage> stage_ = Stage::Starting;
  std::string failure_;  // written once, before failed_
  std::atomic<bool> failed_ = false;
};

ApiServer::ApiServer(const Settings& settings) : service_(std::make_unique<Service>(settings)) {}

ApiServer::~ApiServer() = default;

int ApiServer::port() const { return service_->settings().port; }

std::string ApiServer::url() const {
  const std::string& host = service_->settings().host;
  return fmt::format("http://{}:{}", host.contains(':') ? "[" + host + "]" : host, port());
}

void ApiServer::serve(ServedModel model) { service_->serve(std::move(model)); }

bool ApiServer::drain(std::chrono::milliseconds patience) { return service_->drain(patience); }

void ApiServer::fail(const std::string& reason) { service_->fail(reason); }

void ApiServer::stop() { service_->stop(); }

}  // namespace minke
