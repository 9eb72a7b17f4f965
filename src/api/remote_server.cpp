#include "api/remote_server.h"

#include "api/field.h"
#include "base/error.h"
#include "http/client.h"
#include "http/sse.h"

namespace minke::api {

RemoteServer::RemoteServer(std::string_view url, const std::optional<std::string>& api_key) {
  while (url.ends_with('/')) url.remove_suffix(1);
  if (url.ends_with("/v1")) url.remove_suffix(3);
  url_ = url;
  if (api_key) headers_.push_back({"Authorization", "Bearer " + *api_key});

  http::Response answer;
  try {
    answer = http::fetch({.url = url_ + "/v1/models", .headers = headers_});
  } catch (const http::ConnectionError& error) {
    throw InputError("No server answers at {}: {}.", url_, error.what())
        .with_fix("start one with minke serve, name another with --url, or use --model MODEL instead.");
  }
  if (answer.status == 401) {
    throw InputError("The server at {} needs its key.", url_).with_fix("give it with --api-key.");
  }
  if (answer.status != 200) {
    throw InputError("The server at {} answered {}: {}", url_, answer.status, server_complaint(answer.body));
  }
  try {
    const Field card = Field::parse(answer.body, "It")["data"].item(0);
    const auto size = [](const Field& field) -> std::optional<int> {
      const auto value = static_cast<int>(field.integer(0, std::numeric_limits<int>::max()).value_or(0));
      return value > 0 ? std::optional(value) : std::nullopt;
    };
    model_ = *card["id"].required().string();
    context_ = size(card["max_model_len"]);
    vocabulary_ = size(card["meta"]["n_vocab"]);
  } catch (const InputError& error) {
    throw InputError("The list of models at {} cannot be read: {}", url_, error.what());
  }
}

void RemoteServer::stream(std::string_view path, JsonText request,
                          const std::function<void(std::string_view)>& on_event,
                          const std::function<bool()>& cancelled) const {
  request.add("model", model_);
  request.add("stream", true);
  const http::Response answer = http::fetch({.url = url_ + std::string(path),
                                             .headers = headers_,
                                             .json = std::move(request).text(),
                                             .on_event = on_event,
                                             .cancelled = cancelled});
  if (cancelled()) return;
  if (answer.status != 200) {
    throw std::runtime_error(fmt::format("The server answered {}: {}", answer.status, server_complaint(answer.body)));
  }
  if (!answer.content_type.starts_with(http::kEventStream)) {
    throw std::runtime_error("The server did not answer with a stream of events.");
  }
}

std::string server_complaint(std::string_view body) {
  try {
    Field field = Field::parse(body, "the answer");
    if (field["error"]) field = field["error"];
    return fmt::format("{:.500}", *(field.is_object() ? field["message"] : field).required().string());
  } catch (const InputError&) {
    return "it gave no reason";
  }
}

}  // namespace minke::api
