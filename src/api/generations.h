#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

#include "api/reply_format.h"
#include "api/workers.h"
#include "http/exchange.h"

namespace minke::api {

// The requests that are being generated: each carries the engine's updates to its client. The engine's thread only
// queues them, and the workers do the rest. Any thread may call any method.
class Generations {
 public:
  // The workers must be stopped before this is destroyed.
  Generations(const Context& context, std::shared_ptr<Workers> workers)
      : context_(context), workers_(std::move(workers)) {}

  void start(GenerationRequest request, std::unique_ptr<ReplyFormat> format, std::shared_ptr<http::Exchange> exchange);

  // Aborts the requests, prompts and choices that have exactly this id, or all if there is none.
  void abort(std::optional<std::string_view> id);

  // Fails every request with a 503, from now on. The first reason stays.
  void shut_down(const std::string& reason);

  bool empty() const;

 private:
  class Generation;

  void forget(const std::shared_ptr<Generation>& generation);

  const Context& context_;
  std::shared_ptr<Workers> workers_;
  mutable std::mutex mutex_;
  std::unordered_set<std::shared_ptr<Generation>> active_;
  std::optional<std::string> shut_down_;  // why
};

}  // namespace minke::api
