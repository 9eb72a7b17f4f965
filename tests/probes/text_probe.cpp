// Answers each line of JSON on standard input with one on standard output: {"result": ...} or {"error": "..."}.

#include <iostream>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/model_folder.h"
#include "text/jinja/from_json.h"
#include "text/jinja/template.h"
#include "text/model_text.h"

namespace minke {
namespace {

Json render_jinja(const Json& request) {
  const jinja::Template compiled(request.at("source").get<std::string>());
  const jinja::Budget budget;
  return compiled.render(jinja::import_json(request.at("variables")).as_dict(), budget).bytes();
}

Json apply_chat_template(const ModelText& model, const Json& request) {
  const Chat chat{.messages = &request.at("messages"),
                  .tools = &request.at("tools"),
                  .variables = &request.at("variables"),
                  .add_generation_prompt = request.at("add_generation_prompt"),
                  .continue_final_message = request.at("continue_final_message")};
  return {{"text", model.chat_template.render(chat).bytes()},
          {"ids", model.chat_template.encode(chat, model.tokenizer)}};
}

Json answer(const Json& request, std::optional<ModelText>& model) {
  const Json& action = request.at("action");
  if (action == "jinja") return render_jinja(request);
  if (action == "load") {
    const ModelFolder folder(request.at("folder"), {.tokenizer = true}, "", "");
    model = load_model_text(folder, {request.value("template_file", ""), request.value("model_type", "")});
    return {{"size", model->tokenizer.size()}, {"ends", model->end_tokens}};
  }
  if (action == "chat") return apply_chat_template(model.value(), request);
  const Tokenizer& tokenizer = model.value().tokenizer;
  if (action == "decode") return tokenizer.decode(request.at("ids").get<std::vector<TokenId>>(), request.at("skip"));
  return tokenizer.encode(request.at("text").get<std::string>(), {request.value("add_special_tokens", true)});
}

}  // namespace
}  // namespace minke

int main() try {
  std::optional<minke::ModelText> model;
  for (std::string line; std::getline(std::cin, line);) {
    minke::Json reply;
    try {
      reply["result"] = minke::answer(minke::parse_json(line, "The request"), model);
    } catch (const minke::InputError& error) {
      reply["error"] = error.what();
    }
    std::cout << minke::dump_json(reply) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
