#include "api/openai.h"

#include <ctime>

#include "api/prompts.h"
#include "api/request_limits.h"
#include "api/responses.h"
#include "http/sse.h"

namespace minke::api {
namespace {

bool has_failed(const Choice& choice) { return choice.ended() && choice.progress().ending->status; }

}  // namespace

Sampling read_openai_request(const Context& context, const Field& body, const Sampling& defaults) {
  refuse_missing_features(body);
  body.refuse_features({"return_cached_tokens_details", "return_meta_info", "guided_json", "guided_regex",
                        "guided_choice", "guided_grammar", "structured_outputs"});
  if (const Field format = body["response_format"]; format && format["type"].required().string() != "text") {
    format.reject("is supported only with type `text`");
  }
  const int vocabulary = context.model.vocabulary;
  return read_openai_sampling(body, vocabulary, read_native_sampling(context.preferred_sampling, vocabulary, defaults));
}

bool asks_for_token_ids(const Context& context, const Field& body) {
  return body["return_token_ids"].boolean().value_or(!context.model.tokenizer);
}

OpenAiFormat::OpenAiFormat(const Context& context, const Field& body, const GenerationRequest& request,
                           std::string_view object)
    : context_(context),
      head_(JsonText::object(
          {{"id", request.id},
           {"object", object},
           {"created", std::time(nullptr)},
           {"model", body["model"].string(kMaxNameBytes).value_or(context.settings.served_model_name)}})),
      cache_report_(context.settings.enable_cache_report),
      final_usage_(body["stream_options"]["include_usage"].boolean().value_or(false)),
      continuous_usage_(body["stream_options"]["continuous_usage_stats"].boolean().value_or(false)),
      token_ids_(asks_for_token_ids(context, body)) {}

JsonText OpenAiFormat::whole(std::span<const Choice> choices) {
  JsonText entries = JsonText::list();
  for (const Choice& choice : choices) entries.push(whole_choice(choice));
  JsonText reply = envelope(entries, usage(choices));
  reply.add("metadata", JsonText::object({{"weight_version", kWeightVersion}}));
  return reply;
}

http::Response OpenAiFormat::error(int status, std::string_view message) { return error_response(status, message); }

std::string OpenAiFormat::events(const Choice& choice) {
  std::string events;
  if (has_failed(choice)) return events;
  const JsonText so_far = continuous_usage_ ? usage({&choice, 1}) : nullptr;
  for (const JsonText& entry : chunk_choices(choice)) {
    events += http::event(envelope(JsonText::list({entry}), so_far).text());
  }
  return events;
}

std::string OpenAiFormat::closing_events(std::span<const Choice> choices) {
  const std::string done = http::event("[DONE]");
  for (const Choice& choice : choices) {
    if (!has_failed(choice)) continue;
    const Ending& ending = *choice.progress().ending;
    return http::event(JsonText::object({{"error", error_object(*ending.status, ending.message)}}).text()) + done;
  }
  return final_usage_ ? http::event(envelope(JsonText::list(), usage(choices)).text()) + done : done;
}

void OpenAiFormat::add_ending(JsonText& entry, const Choice& choice, bool is_final) {
  const std::optional<Ending>& ending = choice.progress().ending;
  entry.add("finish_reason", is_final && ending ? JsonText(ending->name()) : nullptr);
  entry.add("matched_stop", is_final && ending ? ending->matched : nullptr);
}

void OpenAiFormat::add_token_ids(JsonText& entry, const Choice& choice) const {
  if (!token_ids_) return;
  JsonText ids = JsonText::list();
  for (const ScoredToken& scored : choice.progress().output) ids.push(scored.token);
  entry.add("token_ids", ids);
  if (choice.progress().first) entry.add("prompt_token_ids", choice.prompt().tokens);
}

JsonText OpenAiFormat::envelope(const JsonText& choices, const JsonText& usage) const {
  JsonText reply = head_;
  reply.add("choices", choices);
  reply.add("usage", usage);
  return reply;
}

JsonText OpenAiFormat::usage(std::span<const Choice> choices) const {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t completion = 0;
  for (const Choice& choice : choices) {
    completion += choice.progress().completion_tokens;
    // A prompt counts once, however many choices continue it.
    if (choice.sequence().sample > 0 && choices.size() > 1) continue;
    prompt += choice.prompt().length;
    cached += choice.progress().cached_tokens;
  }
  const JsonText details = cache_report_ && cached > 0 ? JsonText::object({{"cached_tokens", cached}}) : nullptr;
  return JsonText::object({{"prompt_tokens", prompt},
                           {"completion_tokens", completion},
                           {"total_tokens", prompt + completion},
                           {"reasoning_tokens", 0},
                           {"prompt_tokens_details", details}});
}

}  // namespace minke::api
