#include "bench/driver.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>

#include <fmt/format.h>

#include "base/clock.h"
#include "http/client.h"

namespace minke::bench {
namespace {

using api::JsonText;

class Driver {
 public:
  Driver(const api::RemoteServer& server, int output_tokens, double timeout)
      : server_(server), output_tokens_(output_tokens), timeout_(timeout) {}

  std::vector<Reply> run(const Prompts& prompts) && {
    {
      std::vector<std::jthread> clients;
      clients.reserve(prompts.size());
      for (const std::vector<Prompt>& turns : prompts) clients.emplace_back([this, &turns] { converse(turns); });
    }
    if (failure_) std::rethrow_exception(failure_);
    return std::move(replies_);
  }

 private:
  double now() const { return seconds_since(start_); }

  void converse(const std::vector<Prompt>& turns) {
    try {
      for (const Prompt& prompt : turns) {
        Reply reply = complete(prompt);
        const std::lock_guard lock(mutex_);
        replies_.push_back(std::move(reply));
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  Reply complete(const Prompt& prompt) const {
    // Servers differ in the defaults of top_p and min_p, so both are turned off.
    JsonText request = JsonText::object(
        {{"prompt", prompt.tokens},
         {"max_tokens", output_tokens_},
         {"temperature", 1},
         {"top_k", 40},
         {"top_p", 1},
         {"min_p", 0},
         {"ignore_eos", true},
         {"stream_options", JsonText::object({{"include_usage", true}, {"continuous_usage_stats", true}})}});
    const double sent = now();
    const auto late = [&] { return now() - sent > timeout_; };
    // Events are parsed afterwards, since the server may be short of the same cores.
    std::vector<Event> events;
    try {
      server_.stream(
          "/v1/completions", std::move(request),
          [&](std::string_view data) { events.emplace_back(now(), std::string(data)); },
          [&] { return failed_ || late(); });
    } catch (const http::ConnectionError& error) {
      throw std::runtime_error(fmt::format("The connection to the server broke: {}.", error.what()));
    }
    if (late()) throw std::runtime_error(fmt::format("A request took more than the --timeout of {} s.", timeout_));
    return {sent, static_cast<int>(prompt.tokens.size()), read_arrivals(events, prompt, output_tokens_)};
  }

  const api::RemoteServer& server_;
  int output_tokens_;
  double timeout_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::vector<Reply> replies_;
};

}  // namespace

std::vector<Reply> drive(const api::RemoteServer& server, const Prompts& prompts, int output_tokens, double timeout) {
  return Driver(server, output_tokens, timeout).run(prompts);
}

}  // namespace minke::bench
