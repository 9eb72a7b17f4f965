// OpenAI's text completion dialect.
#include <algorithm>
#include <unordered_set>

#include "api/generations.h"
#include "api/openai.h"
#include "api/prompts.h"
#include "api/request_limits.h"
#include "api/routes.h"

namespace minke::api {
namespace {

constexpr int kDefaultCompletionTokens = 16;

class CompletionFormat final : public OpenAiFormat {
 public:
  CompletionFormat(const Context& context, const Field& body, const GenerationRequest& request, bool echo)
      : OpenAiFormat(context, body, request, "text_completion"), echo_(echo), offsets_(request.sequences.size()) {}

 private:
  JsonText whole_choice(const Choice& choice) override {
    const bool echoes = echo_ && choice.progress().first;
    const std::string prompt =
        echoes ? tokenizer().decode(choice.prompt().tokens, choice.sequence().skip_special_tokens) : "";
    JsonText entry = JsonText::object(
        {{"index", choice.index()}, {"text", prompt + choice.progress().text}, {"logprobs", logprobs(choice, echoes)}});
    add_ending(entry, choice, true);
    add_token_ids(entry, choice);
    return entry;
  }

  std::vector<JsonText> chunk_choices(const Choice& choice) override { return {whole_choice(choice)}; }

  JsonText logprobs(const Choice& choice, bool echoes) {
    if (!choice.prompt().logprobs) return nullptr;
    JsonText tokens = JsonText::list();
    JsonText scores = JsonText::list();
    JsonText tops = JsonText::list();
    JsonText offsets = JsonText::list();
    const auto add = [&](TokenId token, const JsonText& logprob, const JsonText& top) {
      tokens.push(token_text(token));
      scores.push(logprob);
      tops.push(top);
      offsets.push(offsets_[choice.index()]);
      offsets_[choice.index()] += characters(token, choice.sequence().skip_special_tokens);
    };
    if (echoes) add(choice.prompt().tokens.front(), nullptr, nullptr);
    for (const auto* positions : {&choice.progress().prompt, &choice.progress().output}) {
      for (const ScoredToken& scored : *positions) add(scored.token, scored.logprob, likeliest(scored.top));
    }
    return JsonText::object(
        {{"tokens", tokens}, {"token_logprobs", scores}, {"top_logprobs", tops}, {"text_offset", offsets}});
  }

  // Tokens that are parts of characters share a text, and then the likelier one stands.
  JsonText likeliest(const std::vector<TokenLogprob>& top) const {
    JsonText object = JsonText::object();
    std::unordered_set<std::string> seen;
    for (const TokenLogprob& entry : top) {
      if (const auto [text, fresh] = seen.insert(token_text(entry.token)); fresh)
        object.add_escaped(*text, entry.logprob);
    }
    return object;
  }

  // How many characters begin in the token.
  int64_t characters(TokenId token, bool skip_special_tokens) const {
    if (skip_special_tokens && tokenizer().is_special(token)) return 0;
    return std::ranges::count_if(tokenizer().bytes(token), [](char byte) { return (byte & 0xC0) != 0x80; });
  }

  bool echo_;
  std::vector<int64_t> offsets_;
};

}  // namespace

void answer_completions(const Call& call) {
  const Context& context = call.context;
  const Field& body = call.body;
  body.refuse_features({"suffix"});
  const Sampling sampling = read_openai_request(context, body, {.max_tokens = kDefaultCompletionTokens});
  if (body["best_of"].integer(1) > sampling.n) body["best_of"].reject("is not supported above `n`");

  const bool echo = body["echo"].boolean().value_or(false);
  std::optional<LogprobOptions> logprobs;
  if (const std::optional<int64_t> top = body["logprobs"].integer(0, kMaxTopLogprobs)) {
    logprobs = LogprobOptions{.prompt_from = echo ? std::optional(1) : std::nullopt, .top = static_cast<int>(*top)};
  }
  // Both are made of text, which a server without a tokenizer must refuse before it starts to answer.
  if (echo || logprobs) context.tokenizer();

  GenerationRequest request(context, read_request_id(body), body["stream"].boolean().value_or(false));
  const Field input = body["prompt"];
  const std::vector<Field> prompts = split_batch(input);
  for (size_t i = 0; i < prompts.size(); ++i) {
    request.add({.id = read_prompt_id(body, input, i, request.id),
                 .tokens = read_prompt(context, prompts[i]),
                 .logprobs = logprobs,
                 .cache_salt = read_cache_salt(body, input, i),
                 .quoted = echo || asks_for_token_ids(context, body)},
                sampling);
  }

  auto format = std::make_unique<CompletionFormat>(context, body, request, echo);
  call.generations.start(std::move(request), std::move(format), call.exchange);
}

}  // namespace minke::api
