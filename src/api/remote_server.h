#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "api/json_text.h"
#include "http/message.h"

namespace minke::api {

// The client's side of an OpenAI-compatible server, minke or another.
class RemoteServer {
 public:
  // Throws an InputError unless a model is served there.
  RemoteServer(std::string_view url, const std::optional<std::string>& api_key);

  const std::string& url() const { return url_; }
  const std::string& model() const { return model_; }
  // Not every server tells these.
  std::optional<int> context() const { return context_; }
  std::optional<int> vocabulary() const { return vocabulary_; }

  // Posts `request`, with the model's name, for a streamed reply, and hands over the data of each event. It hangs up
  // once `cancelled` is true. Throws if the server refuses, and an http::ConnectionError if the connection breaks.
  void stream(std::string_view path, JsonText request, const std::function<void(std::string_view)>& on_event,
              const std::function<bool()>& cancelled) const;

 private:
  std::string url_;
  http::Headers headers_;
  std::string model_;
  std::optional<int> context_;
  std::optional<int> vocabulary_;
};

// The message in an error's body or event, which servers nest in several ways.
std::string server_complaint(std::string_view body);

}  // namespace minke::api
