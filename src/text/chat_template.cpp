#include "text/chat_template.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/json.h"
#include "text/jinja/from_json.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/jinja/template.h"

namespace minke {

// The forms of a message that a template can take.
struct MessageForms {
  bool string_arguments = true;
  bool object_arguments = true;
  bool developer_role = true;
};

namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

// These are set from the chat itself, or in transformers would replace the template or the way it is applied.
constexpr std::array<std::string_view, 5> kReservedVariables = {"messages", "tools", "add_generation_prompt",
                                                                "continue_final_message", "chat_template"};

// Follows the text that is to be continued. No request can hold this byte, and the space shows if the template trims.
constexpr std::string_view kContinueHere = "\xFF ";

Value with_entry(const Value& dict, std::string_view key, Value value) {
  Dict entries = dict.as_dict();
  entries.set(key, std::move(value));
  return Value::dict(std::move(entries));
}

Value adapt_tool_call(const Value& call, const MessageForms& forms) {
  if (!call.is(Value::Kind::Dict)) throw InputError("Each entry of tool_calls must be an object.");
  if (const Value* function = call.as_dict().find("function")) {
    return with_entry(call, "function", adapt_tool_call(*function, forms));
  }
  const Value* given = call.as_dict().find("arguments");
  Value arguments = given != nullptr ? *given : Value::none();
  if (arguments.is(Value::Kind::String)) {
    // Clients send an empty string for a call that has no arguments.
    if (!jinja::strip(arguments, jinja::Side::Both).is_true()) arguments = Value::string("{}");
    if (!forms.string_arguments) arguments = jinja::parse_json_value(arguments, "A tool call's `arguments`");
  } else {
    if (arguments.is(Value::Kind::None)) arguments = Value::dict({});
    if (!forms.object_arguments) arguments = jinja::to_json(arguments);
  }
  return with_entry(call, "arguments", std::move(arguments));
}

Value adapt_message(const Json& message, const MessageForms& forms) {
  const auto role_field = message.find("role");
  if (role_field == message.end() || !role_field->is_string()) throw InputError("Each message must have a role.");
  const auto& role = role_field->get_ref<const std::string&>();
  const bool trusted = role == "system" || role == "developer" || role == "assistant";

  Dict fields;
  for (const auto& [name, value] : message.get_ref<const Json::object_t&>()) {
    // Templates ask whether a field is there, and clients send the ones that they do not use as null or empty.
    if (value.is_null() || (name == "tool_calls" && value.empty())) continue;
    fields.set(Value::string(name, !trusted), jinja::import_json(value, !trusted));
  }
  // Some templates build a special token out of the role.
  const bool known_role = trusted || role == "user" || role == "tool";
  fields.set("role", Value::string(role == "developer" && !forms.developer_role ? "system" : role, !known_role));
  if (fields.find("content") == nullptr) fields.set("content", Value::string(""));
  if (const Value* given = fields.find("tool_calls")) {
    if (!given->is_list()) throw InputError("tool_calls must be a list.");
    List calls = given->as_list();
    for (Value& call : calls) call = adapt_tool_call(call, forms);
    fields.set("tool_calls", Value::list(std::move(calls)));
  }
  return Value::dict(std::move(fields));
}

Value flag_for_continuing(const Value& message) {
  const Value& content = *message.as_dict().find("content");
  if (!content.is(Value::Kind::String)) throw InputError("continue_final_message needs a last message of plain text.");
  return with_entry(message, "content", content.concatenate(Value::string(kContinueHere)));
}

MarkedText cut_for_continuing(const MarkedText& prompt) {
  const std::string_view bytes = prompt.bytes();
  const size_t flag = bytes.find(kContinueHere.front());
  if (flag == std::string_view::npos) {
    throw InputError("continue_final_message is set, but the chat template leaves out the end of the last message.");
  }
  const bool trims = !bytes.substr(flag).starts_with(kContinueHere);
  return prompt.slice(0, trims ? jinja::strip_spaces(bytes.substr(0, flag), jinja::Side::Right).size() : flag);
}

// To some templates an empty list would still announce tools.
bool has_tools(const Chat& chat) { return chat.tools != nullptr && !chat.tools->empty(); }

}  // namespace

// One template, and what trial renderings have shown about it.
class ProbedTemplate {
 public:
  ProbedTemplate(const std::string& source, const ChatTemplateSpec& spec)
      : template_(source), special_tokens_(spec.special_tokens) {
    // A template that is given the wrong form fails, drops the arguments, escapes them again or prints them as Python.
    const auto takes_arguments = [&](std::string_view arguments) {
      const std::string prompt = try_rendering(fmt::format(
          R"([{{"role": "user", "content": "q"}}, {{"role": "assistant", "tool_calls": [{{"id": "call00001",
              "type": "function", "function": {{"name": "f", "arguments": {}}}}}]}}])",
          arguments));
      return prompt.contains("probed") && !prompt.contains(R"(\"probed)") && !prompt.contains("'probed':");
    };
    const bool strings = takes_arguments(R"("{\"probed\": 1}")");
    const bool objects = takes_arguments(R"({"probed": 1})");
    // Many templates would print any role, but only a model whose template names this one was trained on it.
    const bool developer =
        source.contains("developer") &&
        try_rendering(R"([{"role": "developer", "content": "probed"}, {"role": "user", "content": "q"}])")
            .contains("probed");
    forms_ = {
        .string_arguments = strings || !objects, .object_arguments = objects || !strings, .developer_role = developer};
  }

  MarkedText render(const Chat& chat) const {
    const jinja::Budget budget;
    MarkedText prompt = template_.render(make_variables(chat), budget);
    return chat.continue_final_message ? cut_for_continuing(prompt) : std::move(prompt);
  }

 private:
  // Empty if the template rejects the messages.
  std::string try_rendering(std::string_view messages_text) const {
    const Json messages = parse_json(messages_text, "A trial conversation");
    const Json tools = parse_json(R"([{"type": "function", "function": {"name": "f", "description": "d",
        "parameters": {"type": "object", "properties": {}, "required": []}}}])",
                                  "A trial tool");
    try {
      return render({.messages = &messages, .tools = &tools, .add_generation_prompt = false}).bytes();
    } catch (const InputError&) {
      return {};
    }
  }

  Dict make_variables(const Chat& chat) const {
    if (!chat.messages->is_array() || chat.messages->empty()) throw InputError("messages must be a list of messages.");
    List messages;
    for (const Json& message : *chat.messages) messages.push_back(adapt_message(message, forms_));
    if (chat.continue_final_message) messages.back() = flag_for_continuing(messages.back());

    Dict variables;
    variables.set("messages", Value::list(std::move(messages)));
    variables.set("tools", has_tools(chat) ? jinja::import_json(*chat.tools) : Value::none());
    variables.set("documents", Value::none());
    variables.set("add_generation_prompt", Value::boolean(chat.add_generation_prompt && !chat.continue_final_message));
    for (const auto& [name, text] : special_tokens_) variables.set(name, Value::string(text));
    if (chat.variables == nullptr || chat.variables->is_null()) return variables;

    if (!chat.variables->is_object()) throw InputError("chat_template_kwargs must be an object.");
    for (const auto& [name, value] : chat.variables->get_ref<const Json::object_t&>()) {
      if (std::ranges::contains(kReservedVariables, name)) {
        throw InputError("chat_template_kwargs may not set {}.", name);
      }
      variables.set(name, jinja::import_json(value));
    }
    return variables;
  }

  jinja::Template template_;
  std::vector<std::pair<std::string, std::string>> special_tokens_;
  MessageForms forms_;
};

struct ChatTemplate::Compiled {
  std::optional<ProbedTemplate> usual;
  std::optional<ProbedTemplate> tool_use;
  std::string problem;
};

ChatTemplate::ChatTemplate(const ChatTemplateSpec& spec) {
  auto compiled = std::make_shared<Compiled>();
  try {
    if (spec.source.empty()) throw InputError("This model has no chat template: give one with --chat-template.");
    compiled->usual.emplace(spec.source, spec);
    if (!spec.tool_use_source.empty()) compiled->tool_use.emplace(spec.tool_use_source, spec);
  } catch (const InputError& error) {
    compiled->problem = error.what();
  }
  compiled_ = std::move(compiled);
}

const std::string& ChatTemplate::problem() const { return compiled_->problem; }

MarkedText ChatTemplate::render(const Chat& chat) const {
  if (!problem().empty()) throw InputError("{}", problem());
  return (has_tools(chat) && compiled_->tool_use ? compiled_->tool_use : compiled_->usual)->render(chat);
}

std::vector<TokenId> ChatTemplate::encode(const Chat& chat, const Tokenizer& tokenizer, size_t max_tokens) const {
  return tokenizer.encode(render(chat), {.add_special_tokens = false, .max_tokens = max_tokens});
}

}  // namespace minke
