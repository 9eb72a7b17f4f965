// The routes that describe the model and the server.
#include "api/responses.h"
#include "api/routes.h"
#include "base/json.h"
#include "base/version.h"
#include "engine/engine.h"
#include "options/flag_values.h"

namespace minke::api {
namespace {

JsonText model_card(const Context& context) {
  return JsonText::object({{"id", context.settings.served_model_name},
                           {"object", "model"},
                           {"created", context.started},
                           {"owned_by", "sglang"},  // clients choose their dialect by it
                           {"root", context.settings.served_model_name},
                           {"parent", nullptr},
                           {"max_model_len", context.model.context}});
}

JsonText engine_state(const ServedModel& model) {
  const EngineStatus status = model.engine->status();
  const auto tokens = [](int pages) { return int64_t{pages} * kPageTokens; };
  JsonText state = JsonText::object({{"last_gen_throughput", status.tokens_per_second},
                                     {"memory_usage", JsonText::object({{"token_capacity", model.pool_tokens}})},
                                     {"effective_max_running_requests_per_dp", model.max_running_requests},
                                     {"num_running_reqs", status.running},
                                     {"num_waiting_reqs", status.waiting},
                                     {"num_used_tokens", tokens(status.used_pages)},
                                     {"num_cached_tokens", tokens(status.cached_pages)},
                                     {"num_free_tokens", tokens(status.free_pages)}});
  if (status.drafts.steps > 0) state.add("avg_spec_accept_length", status.drafts.tokens_per_step());
  return state;
}

}  // namespace

void answer_models(const Call& call) {
  const JsonText models = JsonText::list({model_card(call.context)});
  call.exchange->send(json_response(JsonText::object({{"object", "list"}, {"data", models}})));
}

void answer_model(const Call& call) {
  const std::string id = http::percent_decode(call.exchange->request().path.substr(kModelPathPrefix.size()));
  if (id == call.context.settings.served_model_name)
    return call.exchange->send(json_response(model_card(call.context)));
  const JsonText error = JsonText::object({{"message", "This server has no model of that name."},
                                           {"type", "invalid_request_error"},
                                           {"param", "model"},
                                           {"code", "model_not_found"}});
  call.exchange->send(json_response(JsonText::object({{"error", error}}), 404));
}

void answer_model_info(const Call& call) {
  const Settings& settings = call.context.settings;
  const Json& preferred = call.context.preferred_sampling.json();
  call.exchange->send(json_response(JsonText::object(
      {{"model_path", settings.model_path},
       {"served_model_name", settings.served_model_name},
       {"tokenizer_path", settings.tokenizer_path},
       {"is_generation", true},
       {"preferred_sampling_params", preferred.empty() ? nullptr : JsonText::written(dump_json(preferred))},
       {"weight_version", kWeightVersion},
       {"load_format", settings.load_format},
       {"reasoning_parser", nullptr},
       {"tool_call_parser", nullptr},
       {"has_image_understanding", false},
       {"has_audio_understanding", false},
       {"model_type", call.context.model.model_type},
       {"architectures", call.context.model.architectures}})));
}

void answer_server_info(const Call& call) {
  const ServedModel& model = call.context.model;
  JsonText info = JsonText::written(dump_json(flag_values(call.context.settings)));
  info.add("status", "ready");
  info.add("max_total_num_tokens", model.pool_tokens);
  info.add("max_req_input_len", model.context - 1);
  info.add("version", version());
  info.add("internal_states", JsonText::list({engine_state(model)}));
  call.exchange->send(json_response(std::move(info)));
}

}  // namespace minke::api
