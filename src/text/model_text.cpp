#include "text/model_text.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "text/tokenizer_json.h"

namespace minke {
namespace {

namespace fs = std::filesystem;

Json read_optional_object(const fs::path& path) {
  if (!fs::exists(path)) return Json::object();
  Json object = read_json(path);
  if (!object.is_object()) throw InputError("{} is not a JSON object.", path.string());
  return object;
}

// Empty unless the member is there and is a string.
std::string string_or_empty(const Json& object, const char* name) {
  const auto found = object.find(name);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

// A token is given as its text or as an object that holds it.
std::string special_token_text(const Json& config, const char* name) {
  const auto token = config.find(name);
  return token != config.end() && token->is_object() ? string_or_empty(*token, "content")
                                                     : string_or_empty(config, name);
}

// The field is one template, or a list of named ones.
void read_template_field(const Json& config, ChatTemplateSpec& spec) {
  const auto field = config.find("chat_template");
  if (field == config.end()) return;
  if (field->is_string()) spec.source = *field;
  if (!field->is_array()) return;
  for (const Json& named : *field) {
    const std::string name = string_or_empty(named, "name");
    if (name == "default") spec.source = string_or_empty(named, "template");
    if (name == "tool_use") spec.tool_use_source = string_or_empty(named, "template");
  }
}

std::string read_jinja_file(const fs::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string source = read_file(path);
  if (source.starts_with(kByteOrderMark)) source.erase(0, kByteOrderMark.size());
  return source;
}

void read_template_file(const fs::path& path, ChatTemplateSpec& spec) {
  if (path.extension() == ".json") {
    read_template_field(read_json(path), spec);
  } else {
    spec.source = read_jinja_file(path);
  }
}

void read_folder_template(const fs::path& folder, const Json& config, ChatTemplateSpec& spec) {
  for (const char* name : {"chat_template.jinja", "chat_template.json"}) {
    if (spec.source.empty() && fs::exists(folder / name)) read_template_file(folder / name, spec);
  }
  if (spec.source.empty()) read_template_field(config, spec);
  const fs::path tool_use = folder / "additional_chat_templates/tool_use.jinja";
  if (fs::exists(tool_use)) spec.tool_use_source = read_jinja_file(tool_use);
}

}  // namespace

ModelText load_model_text(const fs::path& folder, const fs::path& template_file) {
  const Json config = read_optional_object(folder / "tokenizer_config.json");
  const Json token_map = read_optional_object(folder / "special_tokens_map.json");
  const auto special_token = [&](const char* name) {
    const std::string text = special_token_text(config, name);
    return text.empty() ? special_token_text(token_map, name) : text;
  };

  ChatTemplateSpec chat;
  for (const char* name :
       {"bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token", "mask_token"}) {
    if (std::string text = special_token(name); !text.empty()) chat.special_tokens.emplace_back(name, std::move(text));
  }
  if (template_file.empty()) {
    read_folder_template(folder, config, chat);
  } else {
    read_template_file(template_file, chat);
    if (chat.source.empty()) throw InputError("{} holds no chat template.", template_file.string());
  }
  const ChatTemplate chat_template(chat);
  if (!template_file.empty() && !chat_template.problem().empty()) {
    throw InputError("{}: {}", template_file.string(), chat_template.problem());
  }

  TokenizerSpec spec = read_tokenizer_json(folder / "tokenizer.json", config);
  // DeepSeek asks for BOS only in the config, and its models are trained to expect it.
  const Json add_bos = config.value("add_bos_token", Json());
  if (!add_bos.is_null() && !add_bos.is_boolean()) {
    throw InputError("add_bos_token in tokenizer_config.json must be true or false, not {:.80}.", dump_json(add_bos));
  }
  if (spec.prefix.empty() && add_bos == true) {
    const std::string bos = special_token("bos_token");
    for (const AddedToken& token : spec.added_tokens) {
      if (token.text == bos) spec.prefix = {token.id};
    }
  }
  const Tokenizer tokenizer(std::move(spec));
  std::vector<std::string> notes;
  for (const char* name : {"bos_token", "eos_token"}) {
    if (const std::string text = special_token(name); !text.empty() && !tokenizer.find(text)) {
      notes.push_back(
          fmt::format("The {} '{:.80}' is not a token of tokenizer.json, so it is plain text.", name, text));
    }
  }
  if (!chat_template.problem().empty()) notes.push_back("Chat requests will be refused. " + chat_template.problem());
  return {tokenizer, chat_template, tokenizer.find(special_token("eos_token")), std::move(notes)};
}

}  // namespace minke
