#include <algorithm>
#include <array>

#include "api/prompts.h"
#include "base/error.h"
#include "base/json.h"
#include "text/chat_template.h"

namespace minke::api {
namespace {

constexpr auto kRoles = std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool"});
constexpr auto kEfforts = std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});

std::string join_text_parts(const Field& parts) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Field part = parts.item(i).required();
    if (const std::string type = *part["type"].required().string(); type != "text") {
      part.reject(fmt::format("has type `{:.32}`, and this model takes only text", type));
    }
    if (i > 0) text += '\n';
    text += *part["text"].required().string();
  }
  return text;
}

// Tools and tool calls both name a function.
void check_functions(const Field& list) {
  for (size_t i = 0; i < list.size(); ++i) {
    const Field entry = list.item(i).required();
    if (entry["type"].string().value_or("function") != "function") entry["type"].reject("must be `function`");
    entry["function"].required()["name"].required().string();
  }
}

Json read_message(const Field& message) {
  const std::string role = *message.required()["role"].required().string();
  if (!std::ranges::contains(kRoles, role))
    message["role"].reject("must be system, developer, user, assistant or tool");
  message.refuse_features({"audio", "function_call"});
  check_functions(message["tool_calls"]);
  const Field content = message["content"];
  if (role == "user") content.required();
  if (content && !content.is_string() && !content.is_list()) content.reject("must be a string or a list of parts");
  Json copy = message.json();
  if (content.is_list()) copy["content"] = join_text_parts(content);
  return copy;
}

Json read_messages(const Field& messages) {
  if (messages.required().size() == 0) messages.reject("is empty");
  Json list = Json::array();
  for (size_t i = 0; i < messages.size(); ++i) list.push_back(read_message(messages.item(i)));
  return list;
}

const Json* read_tools(const Field& body) {
  const Field tools = body["tools"];
  check_functions(tools);
  const Field choice = body["tool_choice"];
  const std::string mode = choice.is_object() ? "named" : choice.string().value_or("auto");
  if (mode != "auto" && mode != "none") choice.reject("is supported only as `auto` or `none`");
  return mode == "auto" && tools.size() > 0 ? &tools.json() : nullptr;
}

// The request's own variables come first, then those that its effort implies, then the server's.
Json read_variables(const Context& context, const Field& body) {
  const Field given = body["chat_template_kwargs"];
  for (const Field& source : {body["chat_template"], given["chat_template"]}) {
    if (source) source.reject("is refused: only the server's own template is run");
  }
  Json variables = given ? given.json() : Json::object();
  if (const Field effort = body["reasoning_effort"]) {
    const std::string level = effort.is_number() && effort.number(0, 0.99) ? "" : *effort.string();
    if (effort.is_string() && !std::ranges::contains(kEfforts, level)) {
      effort.reject("must be none, minimal, low, medium, high, xhigh or max");
    }
    variables.emplace("reasoning_effort", Json(effort.json()));
    variables.emplace("thinking", level != "none");
    variables.emplace("enable_thinking", level != "none");
  }
  for (const auto& [name, value] : context.template_variables.json().get_ref<const Json::object_t&>()) {
    variables.emplace(name, Json(value));
  }
  return variables;
}

}  // namespace

std::vector<TokenId> read_chat_prompt(const Context& context, const Field& body, size_t max_tokens) {
  const Tokenizer& tokenizer = context.tokenizer();
  const Json messages = read_messages(body["messages"]);
  const Json variables = read_variables(context, body);
  const Chat chat{.messages = &messages,
                  .tools = read_tools(body),
                  .variables = &variables,
                  .add_generation_prompt = body["add_generation_prompt"].boolean().value_or(true),
                  .continue_final_message = body["continue_final_message"].boolean().value_or(false)};
  if (!context.model.chat_template) throw InputError("This model has no chat template; give one with --chat-template.");
  return context.model.chat_template->encode(chat, tokenizer, max_tokens);
}

}  // namespace minke::api
