#include "api/responses.h"

namespace minke::api {

http::Response json_response(JsonText body, int status) {
  return {.status = status, .content_type = "application/json", .body = std::move(body).text()};
}

std::string error_type(int status) { return status == 400 ? "BadRequestError" : std::to_string(status); }

JsonText error_object(int status, std::string_view message) {
  return JsonText::object(
      {{"object", "error"}, {"message", message}, {"type", error_type(status)}, {"param", nullptr}, {"code", status}});
}

http::Response error_response(int status, std::string_view message) {
  return json_response(error_object(status, message), status);
}

http::Response native_error_response(int status, std::string_view message) {
  if (status != 400) return error_response(status, message);
  return json_response(JsonText::object({{"error", JsonText::object({{"message", message}})}}), status);
}

}  // namespace minke::api
