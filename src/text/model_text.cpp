#include "text/model_text.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "checkpoint/gguf/checkpoint.h"
#include "checkpoint/model_folder.h"
#include "text/builtin_templates.h"
#include "text/gguf_tokenizer.h"
#include "text/tiktoken.h"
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

void read_template_file(const fs::path& path, ChatTemplateSpec& spec) {
  if (path.extension() == ".json") {
    read_template_field(read_json(path), spec);
  } else {
    spec.source = read_text_file(path);
  }
}

void read_folder_template(const fs::path& folder, const Json& config, ChatTemplateSpec& spec) {
  for (const char* name : {"chat_template.jinja", "chat_template.json"}) {
    if (spec.source.empty() && fs::exists(folder / name)) read_template_file(folder / name, spec);
  }
  if (spec.source.empty()) read_template_field(config, spec);
  const fs::path tool_use = folder / "additional_chat_templates/tool_use.jinja";
  if (fs::exists(tool_use)) spec.tool_use_source = read_text_file(tool_use);
}

TokenizerSpec read_folder_tokenizer(const fs::path& folder, const Json& config) {
  if (fs::exists(folder / "tokenizer.json")) return read_tokenizer_json(folder / "tokenizer.json", config);
  const fs::path ranks = folder / "tiktoken.model";
  // How text is split is only in the code that the class stands for.
  if (const std::string kind = string_or_empty(config, "tokenizer_class");
      !kind.empty() && kind != "TikTokenTokenizer") {
    throw InputError("{} is for a {:.80}, and minke knows only Kimi's TikTokenTokenizer.", ranks.string(), kind)
        .with_fix("name a folder that has a tokenizer.json with --tokenizer-path.");
  }
  return read_tiktoken(ranks, read_added_tokens(folder / "tokenizer_config.json", config));
}

ChatTemplate choose_template(ChatTemplateSpec chat, const TemplateChoice& choice) {
  if (choice.file.empty()) {
    if (chat.source.empty()) chat.source = builtin_template(choice.model_type);
    return ChatTemplate(chat);
  }
  chat.source = chat.tool_use_source = "";
  read_template_file(choice.file, chat);
  if (chat.source.empty()) throw InputError("{} holds no chat template.", choice.file.string());
  ChatTemplate chosen(chat);
  if (!chosen.problem().empty()) throw InputError("{}: {}", choice.file.string(), chosen.problem());
  return chosen;
}

ModelText assemble(TokenizerSpec spec, const ChatTemplateSpec& chat, const TemplateChoice& choice) {
  const uint64_t bytes = (1 << 20) + 32 * (spec.vocabulary.size() + spec.merges.size());
  ModelText text{
      .tokenizer = Tokenizer(std::move(spec)), .chat_template = choose_template(chat, choice), .bytes = bytes};
  for (const auto& [name, spelling] : chat.special_tokens) {
    const std::optional<TokenId> token = text.tokenizer.find(spelling);
    if (token && name == "eos_token") text.end_tokens.push_back(*token);
    if (token || (name != "bos_token" && name != "eos_token")) continue;
    text.notes.push_back(
        fmt::format("The {} '{:.80}' is not a token of the tokenizer, so it is plain text.", name, spelling));
  }
  if (const std::string& problem = text.chat_template.problem(); !problem.empty()) {
    text.notes.push_back("Chat requests will be refused. " + problem);
  }
  return text;
}

ModelText load_folder_text(const fs::path& folder, const TemplateChoice& choice) {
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
  if (choice.file.empty()) read_folder_template(folder, config, chat);

  TokenizerSpec spec = read_folder_tokenizer(folder, config);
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
  return assemble(std::move(spec), chat, choice);
}

ModelText load_gguf_text(const gguf::Metadata& keys, const TemplateChoice& choice) {
  GgufTokenizer found = read_gguf_tokenizer(keys);
  const ChatTemplateSpec chat{.source = keys.text("tokenizer.chat_template", ""),
                              .tool_use_source = keys.text("tokenizer.chat_template.tool_use", ""),
                              .special_tokens = found.special_tokens};
  ModelText text = assemble(std::move(found.spec), chat, choice);
  text.end_tokens.insert(text.end_tokens.end(), found.end_tokens.begin(), found.end_tokens.end());
  return text;
}

}  // namespace

ModelText load_model_text(const ModelFolder& model, const TemplateChoice& choice) {
  if (model.gguf() != nullptr) return load_gguf_text(model.gguf()->metadata(), choice);
  if (model.has_tokenizer_file()) return load_folder_text(model.path(), choice);
  throw InputError("{} has no tokenizer.json.", model.path().string())
      .with_fix("name another tokenizer with --tokenizer-path, or serve token ids with --skip-tokenizer-init.");
}

}  // namespace minke
