#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "base/token.h"
#include "text/marked_text.h"
#include "text/tokenizer.h"

namespace minke {

// A conversation in OpenAI's shape. The caller checks roles and joins text parts. The template does the rest: it takes
// null or absent `content`, null fields, tool-call `arguments` as a JSON string or an object, and the `developer` role.
struct Chat {
  const Json* messages = nullptr;   // a list of objects
  const Json* tools = nullptr;      // a list, if any
  const Json* variables = nullptr;  // an object (`chat_template_kwargs`), if any; reserved names are refused
  bool add_generation_prompt = true;
  bool continue_final_message = false;  // ends the prompt inside the last message; overrides add_generation_prompt
};

struct ChatTemplateSpec {
  std::string source;                                               // empty if the model has none
  std::string tool_use_source;                                      // if set, used for chats that have tools
  std::vector<std::pair<std::string, std::string>> special_tokens;  // `bos_token` and the like
};

// Turns a chat into a prompt as transformers does. Copies share their state, and any number of threads may use one.
class ChatTemplate {
 public:
  // A missing or unparsable template is no error until it is used, since completions do not need it.
  explicit ChatTemplate(const ChatTemplateSpec& spec);

  // Why every chat would fail, in one sentence. Empty if the template is usable.
  const std::string& problem() const;

  // Text from user and tool messages is marked. Throws an InputError if there is a problem(), or if the template
  // rejects the chat or passes one of its limits.
  MarkedText render(const Chat& chat) const;

  // The rendered prompt, with no BOS but the template's own. `max_tokens` is as in EncodeOptions.
  std::vector<TokenId> encode(const Chat& chat, const Tokenizer& tokenizer, size_t max_tokens = kAnyTokenCount) const;

 private:
  struct Compiled;

  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace minke
