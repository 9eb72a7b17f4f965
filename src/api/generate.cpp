// SGLang's native dialect.
#include <chrono>

#include "api/generations.h"
#include "api/prompts.h"
#include "api/request_limits.h"
#include "api/responses.h"
#include "api/routes.h"
#include "base/clock.h"
#include "http/sse.h"

namespace minke::api {
namespace {

constexpr int kDefaultNewTokens = 128;

struct NativeOptions {
  bool many = false;  // the reply is a list, and events carry an index
  bool text_in_logprobs = false;
  bool prompt_token_ids = false;
};

class NativeFormat final : public ReplyFormat {
 public:
  NativeFormat(const Context& context, const NativeOptions& options, size_t choices)
      : context_(context), options_(options), totals_(choices) {}

  JsonText whole(std::span<const Choice> choices) override {
    if (!options_.many) return reply(choices.front(), false);
    JsonText list = JsonText::list();
    for (const Choice& choice : choices) list.push(reply(choice, false));
    return list;
  }

  http::Response error(int status, std::string_view message) override { return native_error_response(status, message); }

  std::string events(const Choice& choice) override {
    JsonText event = reply(choice, !context_.settings.incremental_streaming_output && !choice.ended());
    if (options_.many) event.add("index", choice.index());
    return http::event(event.text());
  }

  std::string closing_events(std::span<const Choice>) override { return http::event("[DONE]"); }

 private:
  struct Scores {
    JsonText chosen = JsonText::list();
    JsonText top = JsonText::list();
    JsonText asked = JsonText::list();
  };

  // What the next reply of a choice holds.
  struct Total {
    std::string text;
    JsonText ids = JsonText::list();
    Scores input;
    Scores output;
  };

  JsonText reply(const Choice& choice, bool keep_total) {
    Total& total = totals_[choice.index()];
    gather(choice, total);
    JsonText reply = JsonText::object();
    if (context_.model.tokenizer) reply.add("text", total.text);
    reply.add("output_ids", total.ids);
    reply.add("meta_info", meta_info(choice, total));
    if (options_.prompt_token_ids && (choice.progress().first || !context_.settings.incremental_streaming_output)) {
      reply.add("prompt_token_ids", choice.prompt().tokens);
    }
    if (!keep_total) total = {};
    return reply;
  }

  void gather(const Choice& choice, Total& total) const {
    const Progress& progress = choice.progress();
    total.text += progress.text;
    for (const ScoredToken& scored : progress.output) total.ids.push(scored.token);
    const Prompt& prompt = choice.prompt();
    if (!prompt.logprobs) return;
    // The list of prompt scores opens with the token before the first scored one.
    if (const auto from = prompt.logprobs->prompt_from; progress.first && from && *from <= std::ssize(prompt.tokens)) {
      total.input.chosen.push(triple(nullptr, prompt.tokens[*from - 1]));
      total.input.top.push(nullptr);
      total.input.asked.push(nullptr);
    }
    gather_scores(progress.prompt, total.input);
    gather_scores(progress.output, total.output);
  }

  void gather_scores(const std::vector<ScoredToken>& positions, Scores& scores) const {
    for (const ScoredToken& scored : positions) {
      scores.chosen.push(triple(scored.logprob, scored.token));
      scores.top.push(triples(scored.top));
      scores.asked.push(triples(scored.asked));
    }
  }

  JsonText triple(const JsonText& logprob, TokenId token) const {
    if (!options_.text_in_logprobs) return JsonText::list({logprob, token, nullptr});
    return JsonText::list({logprob, token, context_.tokenizer().decode({&token, 1}, false)});
  }

  JsonText triples(const std::vector<TokenLogprob>& entries) const {
    JsonText list = JsonText::list();
    for (const TokenLogprob& entry : entries) list.push(triple(entry.logprob, entry.token));
    return list;
  }

  JsonText meta_info(const Choice& choice, const Total& total) const {
    const Progress& progress = choice.progress();
    JsonText info = JsonText::object({{"id", choice.id()},
                                      {"finish_reason", finish_reason(progress)},
                                      {"prompt_tokens", choice.prompt().length},
                                      {"completion_tokens", progress.completion_tokens},
                                      {"cached_tokens", progress.cached_tokens},
                                      {"reasoning_tokens", 0},
                                      {"weight_version", kWeightVersion},
                                      {"num_retractions", progress.retractions}});
    if (const auto& logprobs = choice.prompt().logprobs) {
      info.add("input_token_logprobs", total.input.chosen);
      info.add("output_token_logprobs", total.output.chosen);
      if (logprobs->top > 0) {
        info.add("input_top_logprobs", total.input.top);
        info.add("output_top_logprobs", total.output.top);
      }
      if (!logprobs->asked.empty()) {
        info.add("input_token_ids_logprobs", total.input.asked);
        info.add("output_token_ids_logprobs", total.output.asked);
      }
    }
    if (progress.ending) {
      info.add("e2e_latency", seconds_since(started_));
      if (progress.drafts.steps > 0) add_draft_counts(progress, info);
    }
    return info;
  }

  static void add_draft_counts(const Progress& progress, JsonText& info) {
    const DraftCounts& drafts = progress.drafts;
    info.add("spec_verify_ct", drafts.steps);
    info.add("spec_accept_length", progress.completion_tokens / static_cast<double>(drafts.steps));
    info.add("spec_accept_rate", drafts.accepted_share());
    // SGLang's releases differ in these names.
    for (const char* name : {"spec_accept_token_num", "spec_num_correct_drafts"}) info.add(name, drafts.accepted);
    for (const char* name : {"spec_draft_token_num", "spec_num_proposed_drafts"}) info.add(name, drafts.proposed);
  }

  static JsonText finish_reason(const Progress& progress) {
    if (!progress.ending) return nullptr;
    const Ending& ending = *progress.ending;
    JsonText reason = JsonText::object({{"type", ending.name()}});
    if (ending.kind == Ending::Kind::Stop) reason.add("matched", ending.matched);
    if (ending.kind == Ending::Kind::Length) reason.add("length", progress.completion_tokens);
    if (ending.kind == Ending::Kind::Abort) {
      reason.add("message", ending.message);
      reason.add("status_code", ending.status);
      reason.add("err_type", ending.status.transform(error_type));
    }
    return reason;
  }

  const Context& context_;
  NativeOptions options_;
  std::vector<Total> totals_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

Field pick_input(const Field& body) {
  const Field text = body["text"];
  const Field ids = body["input_ids"];
  if (static_cast<bool>(text) == static_cast<bool>(ids)) text.reject("or `input_ids` must be given, and not both");
  return text ? text : ids;
}

std::optional<LogprobOptions> read_native_logprobs(const Context& context, const Field& body, const Field& input,
                                                   size_t index, size_t prompt_tokens) {
  const auto own = [&](std::string_view key) { return value_for_prompt(body[key], input, index); };
  const int top = static_cast<int>(own("top_logprobs_num").integer(0, kMaxTopLogprobs).value_or(0));
  if (!own("return_logprob").boolean().value_or(false)) return std::nullopt;
  const Field asked = is_batch(body["token_ids_logprob"]) ? own("token_ids_logprob") : body["token_ids_logprob"];
  LogprobOptions options{.top = top, .asked = asked.token_ids(context.model.vocabulary, context.model.vocabulary)};
  const int64_t start = own("logprob_start_len").integer(-1, static_cast<int64_t>(prompt_tokens)).value_or(-1);
  if (start >= 0) options.prompt_from = static_cast<int>(start) + 1;
  return options;
}

}  // namespace

void answer_generate(const Call& call) {
  const Context& context = call.context;
  const Field& body = call.body;
  refuse_missing_features(body);
  body.refuse_features({"input_embeds", "image_data", "video_data", "audio_data", "lora_id", "return_entropy"});

  const int vocabulary = context.model.vocabulary;
  const Sampling defaults =
      read_native_sampling(context.preferred_sampling, vocabulary, {.max_tokens = kDefaultNewTokens});
  const Field params = body["sampling_params"];
  const Field input = pick_input(body);
  const std::vector<Field> prompts = split_batch(input);

  GenerationRequest request(context, read_request_id(body), body["stream"].boolean().value_or(false));
  const bool prompt_token_ids = body["return_prompt_token_ids"].boolean().value_or(false);
  Sampling sampling;
  for (size_t i = 0; i < prompts.size(); ++i) {
    if (i == 0 || params.is_list()) {
      sampling = read_native_sampling(value_for_prompt(params, input, i), vocabulary, defaults);
    }
    if (prompts[i].is_string() != (input.name() == "text")) {
      prompts[i].reject(prompts[i].is_string() ? "must be a list of token ids" : "must be a string");
    }
    Prompt prompt{.id = read_prompt_id(body, input, i, request.id),
                  .tokens = read_prompt(context, prompts[i]),
                  .cache_salt = read_cache_salt(body, input, i),
                  .quoted = prompt_token_ids};
    prompt.logprobs = read_native_logprobs(context, body, input, i, prompt.tokens.size());
    request.add(std::move(prompt), sampling);
  }

  const NativeOptions options{.many = is_batch(input) || request.sequences.size() > 1,
                              .text_in_logprobs = body["return_text_in_logprobs"].boolean().value_or(false),
                              .prompt_token_ids = prompt_token_ids};
  if (options.text_in_logprobs) context.tokenizer();
  auto format = std::make_unique<NativeFormat>(context, options, request.sequences.size());
  call.generations.start(std::move(request), std::move(format), call.exchange);
}

}  // namespace minke::api
