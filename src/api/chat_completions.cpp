// OpenAI's chat dialect.
#include "api/generations.h"
#include "api/openai.h"
#include "api/prompts.h"
#include "api/request_limits.h"
#include "api/routes.h"

namespace minke::api {
namespace {

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const Context& context, const Field& body, const GenerationRequest& request)
      : OpenAiFormat(context, body, request, request.stream ? "chat.completion.chunk" : "chat.completion") {}

 private:
  JsonText whole_choice(const Choice& choice) override {
    JsonText entry = JsonText::object({{"index", choice.index()},
                                       {"message", message("assistant", choice.progress().text)},
                                       {"logprobs", logprobs(choice)}});
    add_ending(entry, choice, true);
    add_token_ids(entry, choice);
    return entry;
  }

  std::vector<JsonText> chunk_choices(const Choice& choice) override {
    std::vector<JsonText> entries;
    const auto add = [&](const JsonText& delta, const JsonText& scores, bool is_final) {
      entries.push_back(JsonText::object({{"index", choice.index()}, {"delta", delta}, {"logprobs", scores}}));
      add_ending(entries.back(), choice, is_final);
    };
    const Progress& progress = choice.progress();
    if (progress.first) add(message("assistant", ""), nullptr, false);
    // A token that adds no text yet still has a logprob and an id to report.
    if (!progress.text.empty() || (!progress.output.empty() && (choice.prompt().logprobs || wants_token_ids()))) {
      add(message(nullptr, progress.text), logprobs(choice), false);
      add_token_ids(entries.back(), choice);
    }
    if (progress.ending) add(message(nullptr, nullptr), nullptr, true);
    return entries;
  }

  static JsonText message(const JsonText& role, const JsonText& content) {
    return JsonText::object(
        {{"role", role}, {"content", content}, {"reasoning_content", nullptr}, {"tool_calls", nullptr}});
  }

  JsonText logprobs(const Choice& choice) const {
    if (!choice.prompt().logprobs) return nullptr;
    JsonText positions = JsonText::list();
    for (const ScoredToken& scored : choice.progress().output) {
      JsonText top = JsonText::list();
      for (const TokenLogprob& entry : scored.top) top.push(score(entry.token, entry.logprob));
      JsonText position = score(scored.token, scored.logprob);
      position.add("top_logprobs", top);
      positions.push(position);
    }
    return JsonText::object({{"content", positions}});
  }

  JsonText score(TokenId token, float logprob) const {
    JsonText bytes = JsonText::list();
    for (const char byte : tokenizer().bytes(token)) bytes.push(static_cast<unsigned char>(byte));
    return JsonText::object({{"token", token_text(token)}, {"bytes", bytes}, {"logprob", logprob}});
  }
};

Sampling chat_defaults(const Context& context) {
  if (context.settings.sampling_defaults != "model") return {};
  const Sampling plain;
  const SamplingDefaults& model = context.model.sampling_defaults;
  return {.temperature = model.temperature.value_or(plain.temperature),
          .top_p = model.top_p.value_or(plain.top_p),
          .top_k = model.top_k.value_or(plain.top_k),
          .min_p = model.min_p.value_or(plain.min_p),
          .repetition_penalty = model.repetition_penalty.value_or(plain.repetition_penalty)};
}

std::optional<LogprobOptions> read_chat_logprobs(const Field& body) {
  const int top = static_cast<int>(body["top_logprobs"].integer(0, kMaxTopLogprobs).value_or(0));
  if (!body["logprobs"].boolean().value_or(false)) return std::nullopt;
  return LogprobOptions{.top = top};
}

}  // namespace

void answer_chat_completions(const Call& call) {
  const Context& context = call.context;
  const Field& body = call.body;
  body.refuse_features({"functions", "function_call", "audio", "prediction", "web_search_options", "echo"});
  for (const std::string& modality : body["modalities"].strings(kMaxChoices)) {
    if (modality != "text") body["modalities"].reject("may hold only `text`");
  }
  const Sampling sampling = read_openai_request(context, body, chat_defaults(context));

  GenerationRequest request(context, read_request_id(body), body["stream"].boolean().value_or(false));
  const Field ids = body["input_ids"];
  Prompt prompt{.id = read_prompt_id(body, {}, 0, request.id),
                .logprobs = read_chat_logprobs(body),
                .cache_salt = read_cache_salt(body, {}, 0),
                .quoted = asks_for_token_ids(context, body)};
  prompt.tokens =
      ids ? ids.token_ids(context.model.vocabulary) : read_chat_prompt(context, body, encoding_limit(context));
  request.add(std::move(prompt), sampling);

  auto format = std::make_unique<ChatFormat>(context, body, request);
  call.generations.start(std::move(request), std::move(format), call.exchange);
}

}  // namespace minke::api
