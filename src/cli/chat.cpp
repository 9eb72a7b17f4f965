#include "cli/chat.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <optional>

#include <unistd.h>

#include "api/field.h"
#include "api/json_text.h"
#include "api/remote_server.h"
#include "base/error.h"
#include "cli/command_flags.h"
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

constexpr auto kChatFlags = std::to_array<CommandFlag>(
    {{"--url"}, {"--api-key"}, {"--model --model-path"}, {"--system"}, {"--temperature"}, {"--max-tokens"}});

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
  explicit Conversation(const CommandFlags& flags)
      : system_(flags.text("--system")),
        request_(JsonText::object(
            {{"temperature", flags.number("--temperature", 0)}, {"max_tokens", flags.number("--max-tokens", 0)}})) {
    clear();
  }

  void clear() {
    messages_ = JsonText::list();
    if (system_) messages_.push(message("system", *system_));
  }

  // Prints the reply as it comes. A turn that fails throws, and leaves the conversation as it was.
  void say(const api::RemoteServer& server, std::string_view line, bool interactive) {
    JsonText messages = messages_;
    messages.push(message("user", line));
    JsonText request = request_;
    request.add("messages", messages);

    std::optional<InterruptCatcher> catcher;
    if (interactive) catcher.emplace();
    std::string reply;
    server.stream(
        "/v1/chat/completions", std::move(request), [&](std::string_view event) { reply += show(event); },
        InterruptCatcher::caught);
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
    if (chunk["error"]) throw std::runtime_error("The reply broke off: " + api::server_complaint(event));
    std::string text = chunk["choices"].item(0)["delta"]["content"].string().value_or("");
    fmt::print("{}", printable(text));
    std::fflush(stdout);
    return text;
  }

  std::optional<std::string> system_;
  JsonText request_;
  JsonText messages_;
};

std::optional<std::string> read_turn(bool interactive) {
  if (interactive) fmt::print(stderr, "> ");
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

int converse(Conversation& conversation, const api::RemoteServer& server) {
  const bool interactive = isatty(STDIN_FILENO) != 0;
  while (const std::optional<std::string> line = read_turn(interactive)) {
    try {
      if (*line == "/clear") {
        conversation.clear();
      } else if (!line->empty()) {
        conversation.say(server, *line, interactive);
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

std::span<const CommandFlag> chat_flags() { return kChatFlags; }

int run_chat(std::span<const std::string> arguments) {
  const CommandFlags flags("chat", kChatFlags, arguments, CommandFlags::Others::Refuse);
  if (flags.wants_help()) {
    fmt::print("{}", kChatHelp);
    return kExitFine;
  }
  if (flags.has("--model") && flags.has("--url")) {
    throw InputError("--model starts a server and --url names one; give only one.");
  }
  Conversation conversation(flags);
  std::string url = flags.text("--url").value_or(std::string(kLocalUrl));
  std::optional<PrivateServer> server;
  if (const auto serve_flags = flags.serve_flags()) {
    server.emplace(*serve_flags);
    if (!server->url()) return server->stop();
    url = *server->url();
  }
  return converse(conversation, api::RemoteServer(url, flags.text("--api-key")));
}

}  // namespace minke
