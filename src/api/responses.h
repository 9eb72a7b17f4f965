#pragma once

#include <string_view>

#include "api/json_text.h"
#include "http/message.h"

namespace minke::api {

// Weights are never replaced while serving.
inline constexpr std::string_view kWeightVersion = "default";

http::Response json_response(JsonText body, int status = 200);

std::string error_type(int status);

// The flat error object of every route but /generate.
JsonText error_object(int status, std::string_view message);
http::Response error_response(int status, std::string_view message);

// /generate words a bad value in its own way.
http::Response native_error_response(int status, std::string_view message);

}  // namespace minke::api
