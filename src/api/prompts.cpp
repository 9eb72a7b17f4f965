#include "api/prompts.h"

#include <algorithm>

#include <fmt/format.h>

#include "api/request_limits.h"
#include "text/tokenizer.h"

namespace minke::api {

bool is_batch(const Field& prompt) {
  return prompt.is_list() && (prompt.item(0).is_string() || prompt.item(0).is_list());
}

std::vector<Field> split_batch(const Field& prompt) {
  if (!is_batch(prompt)) return {prompt.required()};
  std::vector<Field> prompts(prompt.size(kMaxChoices));
  for (size_t i = 0; i < prompts.size(); ++i) prompts[i] = prompt.item(i).required();
  return prompts;
}

Field value_for_prompt(const Field& field, const Field& prompt, size_t index) {
  if (!field.is_list() || !is_batch(prompt)) return field;
  if (field.size() != prompt.size()) {
    field.reject(fmt::format("has {} items for {} prompts", field.size(), prompt.size()));
  }
  return field.item(index);
}

size_t encoding_limit(const Context& context) {
  // Well past the context, so that most refusals can say how long the prompt is.
  const size_t generous = std::max<size_t>(size_t{2} * context.model.context, size_t{1} << 16);
  return context.settings.allow_auto_truncate ? kAnyTokenCount : generous;
}

std::vector<TokenId> read_prompt(const Context& context, const Field& prompt) {
  if (prompt.is_string()) return context.tokenizer().encode(*prompt.string(), {.max_tokens = encoding_limit(context)});
  if (!prompt.is_list()) prompt.reject("must be a string or a list of token ids");
  if (prompt.size() == 0) prompt.reject("is empty");
  return prompt.token_ids(context.model.vocabulary);
}

std::string read_request_id(const Field& body) {
  const Field rid = body["rid"];
  return rid && !rid.is_list() ? *rid.string(kMaxNameBytes) : new_request_id();
}

std::string read_prompt_id(const Field& body, const Field& prompt, size_t index, const std::string& request_id) {
  const Field rid = body["rid"];
  if (rid.is_list()) return *value_for_prompt(rid, prompt, index).required().string(kMaxNameBytes);
  if (!is_batch(prompt)) return request_id;
  return rid ? fmt::format("{}_{}", request_id, index) : new_request_id();
}

std::string read_cache_salt(const Field& body, const Field& prompt, size_t index) {
  const auto read = [&](std::string_view key) {
    return value_for_prompt(body[key], prompt, index).string(kMaxNameBytes).value_or("");
  };
  const std::string salt = read("cache_salt");
  const std::string extra = read("extra_key");
  // The length keeps ("ab", "c") apart from ("a", "bc").
  return salt.empty() && extra.empty() ? "" : fmt::format("{}:{}{}", salt.size(), salt, extra);
}

void refuse_missing_features(const Field& body) {
  body.refuse_features({"lora_path", "priority", "session_params", "custom_logit_processor", "return_hidden_states",
                        "return_routed_experts", "bootstrap_host", "bootstrap_port", "bootstrap_room", "routed_dp_rank",
                        "data_parallel_rank", "disagg_prefill_dp_rank"});
}

}  // namespace minke::api
