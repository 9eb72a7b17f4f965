#pragma once

#include <memory>

#include "api/context.h"
#include "api/field.h"
#include "http/exchange.h"

namespace minke::api {

class Generations;
class Workers;

// One request as a route sees it. The route answers through the exchange, now or later, or throws.
struct Call {
  const Context& context;
  Generations& generations;
  std::shared_ptr<Workers> workers;
  std::shared_ptr<http::Exchange> exchange;
  Field body;
};

// generate.cpp, chat_completions.cpp, completions.cpp
void answer_generate(const Call& call);
void answer_chat_completions(const Call& call);
void answer_completions(const Call& call);

// tokenize.cpp
void answer_tokenize(const Call& call);
void answer_detokenize(const Call& call);

// info.cpp
inline constexpr std::string_view kModelPathPrefix = "/v1/models/";
void answer_models(const Call& call);
void answer_model(const Call& call);
void answer_model_info(const Call& call);
void answer_server_info(const Call& call);

// control.cpp
void answer_liveness(const Call& call);
void answer_health(const Call& call);
void answer_health_generate(const Call& call);
void answer_flush_cache(const Call& call);
void answer_abort_request(const Call& call);

}  // namespace minke::api
