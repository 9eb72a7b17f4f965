#include <algorithm>

#include "api/prompts.h"
#include "api/request_limits.h"
#include "api/responses.h"
#include "api/routes.h"
#include "text/tokenizer.h"

namespace minke::api {
namespace {

std::vector<std::vector<TokenId>> encode_all(const Context& context, const Field& body) {
  if (body["messages"]) return {read_chat_prompt(context, body, kMaxConvertedTokens)};
  EncodeOptions options{.add_special_tokens = body["add_special_tokens"].boolean().value_or(true),
                        .max_tokens = kMaxConvertedTokens};
  std::vector<std::vector<TokenId>> encoded;
  for (const std::string& text : body["prompt"].required().strings(kMaxChoices)) {
    encoded.push_back(context.tokenizer().encode(text, options));
    options.max_tokens -= std::min(encoded.back().size(), options.max_tokens);
  }
  return encoded;
}

}  // namespace

void answer_tokenize(const Call& call) {
  const Field prompt = call.body["prompt"];
  if (prompt && call.body["messages"]) prompt.reject("and `messages` cannot both be given");
  const std::vector<std::vector<TokenId>> encoded = encode_all(call.context, call.body);
  std::vector<size_t> counts;
  counts.reserve(encoded.size());
  for (const std::vector<TokenId>& tokens : encoded) counts.push_back(tokens.size());
  call.exchange->send(
      json_response(JsonText::object({{"tokens", prompt.is_list() ? JsonText(encoded) : JsonText(encoded.front())},
                                      {"count", prompt.is_list() ? JsonText(counts) : JsonText(counts.front())},
                                      {"max_model_len", call.context.model.context}})));
}

void answer_detokenize(const Call& call) {
  const Tokenizer& tokenizer = call.context.tokenizer();
  const int vocabulary = std::max(call.context.model.vocabulary, tokenizer.size());
  const bool skip_special_tokens = call.body["skip_special_tokens"].boolean().value_or(true);
  const Field tokens = call.body["tokens"];
  size_t room = kMaxConvertedTokens;
  std::vector<std::string> texts;
  for (const Field& list : split_batch(tokens)) {
    texts.push_back(tokenizer.decode(list.token_ids(vocabulary, room), skip_special_tokens));
    room -= list.size();
  }
  const JsonText text = is_batch(tokens) ? JsonText(texts) : JsonText(texts.front());
  call.exchange->send(json_response(JsonText::object({{"text", text}})));
}

}  // namespace minke::api
