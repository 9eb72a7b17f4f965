#include "cli/chat.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <optional>
#include <vector>

#include <unistd.h>

#include "api/field.h"
#include "api/json_text.h"
#include "base/error.h"
#include "cli/console.h"
#include "cli/private_server.h"
#include "http/client.h"

namespace minke {
namespace {

using api::Field;
using api::JsonText;

constexpr std::string_view kLocalUrl = "http://127.0.0.1:30000";
constexpr std::string_view kChatHelp = R"(usage: minke chat [FLAGS]
       minke chat --model MODEL [FLAGS] [-- FLAGS OF SERVE]

Talk to a model in the terminal. Each line of input is one turn. Ctrl-C cuts a reply short, /clear forgets the
conversation, and Ctrl-D leaves.

  --url URL          The running server to talk to (default http://127.0.0.1:30000)
  --api-key KEY      That server's key
  --model MODEL      Serve this folder or Hugging Face id for as long as the chat lasts
  --system TEXT      The system prompt
  --temperature T    0 always takes the likeliest token (default: the server's choice)
  --max-tokens N     The most tokens in one reply (default: no limit)
)";

struct ChatOptions {
  std::optional<std::string> url;
  std::optional<std::string> api_key;
  std::optional<std::string> model;
  std::optional<std::string> system;
  std::optional<std::string> temperature;
  std::optional<std::string> max_tokens;
  std::vector<std::string> serve_flags;
  bool help = false;
};

struct ChatFlag {
  std::string_view name;
  std::optional<std::string> ChatOptions::* value;
};

constexpr auto kChatFlags = std::to_array<ChatFlag>({{"--url", &ChatOptions::url},
                                                     {"--api-key", &ChatOptions::api_key},
                                                     {"--model", &ChatOptions::model},
                                                     {"--model-path", &ChatOptions::model},
                                                     {"--system", &ChatOptions::system},
                                                     {"--temperature", &ChatOptions::temperature},
                                                     {"--max-tokens", &ChatOptions::max_tokens}});

ChatOptions parse_chat_options(std::span<const std::string> words) {
  ChatOptions options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "--help" || word == "-h") return {.help = true};
    if (word == "--") {
      options.serve_flags.assign(words.begin() + i + 1, words.end());
      break;
    }
    const std::string name = word.substr(0, word.find('='));
    const auto* flag = std::ranges::find(kChatFlags, name, &ChatFlag::name);
    if (flag == kChatFlags.end()) {
      throw InputError("{:.80} is not a flag of minke chat.", name).with_fix("minke chat --help lists them.");
    }
    if (name == word && i + 1 == words.size()) throw InputError("{} needs a value.", name);
    options.*flag->value = name == word ? words[++i] : word.substr(name.size() + 1);
  }
  if (options.model && options.url) throw InputError("--model starts a server and --url names one; give only one.");
  if (!options.model && !options.serve_flags.empty()) throw InputError("The flags after -- need --model.");
  return options;
}

JsonText number_flag(std::string_view name, const std::optional<std::string>& text) {
  if (!text) return nullptr;
  double value = 0;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), value);
  if (error != std::errc() || end != text->data() + text->size() || !std::isfinite(value) || value < 0) {
    throw InputError("{} must be a number of at least 0, not {:.80}.", name, *text);
  }
  return value;
}

// Drops the control characters, C1 included, with which text could drive a terminal.
std::string printable(std::string_view text) {
  std::string kept;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte == 0xC2 && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xA0) {
      ++i;
    } else if (byte == '\n' || byte == '\t' || (byte >= 0x20 && byte != 0x7F)) {
      kept += text[i];
    }
  }
  return kept;
}

// Servers nest the message in several ways.
std::string server_complaint(std::string_view body) {
  try {
    Field field = Field::parse(body, "the answer");
    if (field["error"]) field = field["error"];
    return printable(*(field.is_object() ? field["message"] : field).required().string());
  } catch (const InputError&) {
    return "it gave no reason";
  }
}

// While one lives, Ctrl-C is noted and does not end the process.
class InterruptCatcher {
 public:
  InterruptCatcher() {
    interrupted = 0;
    std::signal(SIGINT, [](int) { interrupted = 1; });
  }
  ~InterruptCatcher() { std::signal(SIGINT, SIG_DFL); }

  static bool caught() { return interrupted != 0; }

 private:
  static inline volatile std::sig_atomic_t interrupted = 0;
};

class Conversation {
 public:
  explicit Conversation(const ChatOptions& options)
      : system_(options.system),
        request_(JsonText::object({{"stream", true},
                                   {"temperature", number_flag("--temperature", options.temperature)},
                                   {"max_tokens", number_flag("--max-tokens", options.max_tokens)}})) {
    if (options.api_key) headers_.push_back({"Authorization", "Bearer " + *options.api_key});
    clear();
  }

  // Throws an InputError unless a model is served there.
  void connect(std::string_view url) {
    while (url.ends_with('/')) url.remove_suffix(1);
    if (url.ends_with("/v1")) url.remove_suffix(3);
    url_ = url;
    http::Response answer;
    try {
      answer = http::fetch({.url = url_ + "/v1/models", .headers = headers_});
    } catch (const http::ConnectionError& error) {
      throw InputError("No server answers at {}: {}.", url_, error.what())
          .with_fix("start one with minke serve, name another with --url, or add --model MODEL.");
    }
    if (answer.status == 401)
      throw InputError("The server at {} needs its key.", url_).with_fix("give it with --api-key.");
    if (answer.status != 200) {
      throw InputError("The server at {} answered {}: {}", url_, answer.status, server_complaint(answer.body));
    }
    request_.add("model", Field::parse(answer.body, "The server's list of models")["data"].item(0)["id"].string());
  }

  void clear() {
    messages_ = JsonText::list();
    if (system_) messages_.push(message("system", *system_));
  }

  // Prints the reply as it comes. A turn that fails throws, and leaves the conversation as it was.
  void say(std::string_view line, bool interactive) {
    JsonText messages = messages_;
    messages.push(message("user", line));
    JsonText request = request_;
    request.add("messages", messages);

    std::optional<InterruptCatcher> catcher;
    if (interactive) catcher.emplace();
    std::string reply;
    const http::Response answer = http::fetch({.url = url_ + "/v1/chat/completions",
                                               .headers = headers_,
                                               .json = std::move(request).text(),
                                               .on_event = [&](std::string_view event) { reply += show(event); },
                                               .cancelled = InterruptCatcher::caught});
    if (answer.status != 200 && !InterruptCatcher::caught()) {
      throw std::runtime_error(fmt::format("The server answered {}: {}", answer.status, server_complaint(answer.body)));
    }
    fmt::print("{}", interactive ? "\n\n" : "\n");
    std::fflush(stdout);
    messages.push(message("assistant", reply));
    messages_ = std::move(messages);
  }

 private:
  static JsonText message(std::string_view role, std::string_view content) {
    return JsonText::object({{"role", role}, {"content", content}});
  }

  static std::string show(std::string_view event) {
    if (event == "[DONE]") return "";
    const Field chunk = Field::parse(event, "An event from the server");
    if (chunk["error"]) throw std::runtime_error("The reply broke off: " + server_complaint(event));
    std::string text = chunk["choices"].item(0)["delta"]["content"].string().value_or("");
    fmt::print("{}", printable(text));
    std::fflush(stdout);
    return text;
  }

  std::optional<std::string> system_;
  JsonText request_;
  JsonText messages_;
  http::Headers headers_;
  std::string url_;
};

std::optional<std::string> read_turn(bool interactive) {
  if (interactive) fmt::print(stderr, "> ");
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

int converse(Conversation& conversation) {
  const bool interactive = isatty(STDIN_FILENO) != 0;
  while (const std::optional<std::string> line = read_turn(interactive)) {
    try {
      if (*line == "/clear") {
        conversation.clear();
      } else if (!line->empty()) {
        conversation.say(*line, interactive);
      }
    } catch (const http::ConnectionError& error) {
      throw std::runtime_error(fmt::format("The connection to the server broke: {}.", error.what()));
    } catch (const std::runtime_error& error) {
      print_problems(std::array{Problem{.message = error.what()}});
      if (!interactive) return kExitFailed;
    }
  }
  if (interactive) fmt::print(stderr, "\n");
  return kExitFine;
}

}  // namespace

int run_chat(std::span<const std::string> arguments) {
  ChatOptions options = parse_chat_options(arguments);
  if (options.help) {
    fmt::print("{}", kChatHelp);
    return kExitFine;
  }
  Conversation conversation(options);
  std::optional<PrivateServer> server;
  if (options.model) {
    options.serve_flags.push_back("--model=" + *options.model);
    server.emplace(options.serve_flags);
    if (!server->url()) return server->stop();
    options.url = server->url();
  }
  conversation.connect(options.url.value_or(std::string(kLocalUrl)));
  return converse(conversation);
}

}  // namespace minke
