#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <exception>
#include <string>
#include <vector>

#include "base/version.h"
#include "cli/bench.h"
#include "cli/chat.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "cli/doctor.h"
#include "cli/plan.h"
#include "cli/serve.h"
#include "options/help.h"

namespace minke {
namespace {

using Arguments = std::span<const std::string>;

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(Arguments);
  std::string_view usage;  // only for a command that takes the flag table, whose help is made here
  std::span<const CommandFlag> (*own_flags)() = nullptr;
};

std::span<const CommandFlag> plan_flags() {
  static constexpr auto kFlags =
      std::to_array<CommandFlag>({{"--json", CommandFlag::Takes::Nothing}, {"--host-facts"}});
  return kFlags;
}

int run_completion(Arguments arguments);

constexpr std::array kCommands{
    Command{"serve", "Serve a model over HTTP", run_serve, "minke serve --model MODEL [FLAGS]"},
    Command{"plan", "Show what serve would do with the same flags, and every problem it would meet", run_plan,
            "minke plan --model MODEL [FLAGS] [--json] [--host-facts FILE]", plan_flags},
    Command{"chat", "Talk to a model in the terminal", run_chat, "", chat_flags},
    Command{"bench", "Time a model beside this machine's limits, or any OpenAI-compatible server", run_bench, "",
            bench_flags},
    Command{"doctor", "Check this host, or find the first real failure in a log", run_doctor, "", doctor_flags},
    Command{"completion", "Print the completion script for bash, zsh or fish", run_completion},
};

int run_completion(Arguments arguments) {
  if (std::ranges::contains(arguments, "--help") || std::ranges::contains(arguments, "-h")) {
    fmt::print("usage: minke completion bash|zsh|fish\n");
    return kExitFine;
  }
  std::vector<CompletedCommand> commands;
  commands.reserve(std::size(kCommands));
  for (const auto& [name, summary, run, usage, own_flags] : kCommands) {
    commands.push_back(
        {name, summary, own_flags != nullptr ? own_flags() : std::span<const CommandFlag>(), !usage.empty()});
  }
  fmt::print("{}", completion_script(arguments.size() == 1 ? arguments[0] : "", commands));
  return kExitFine;
}

void print_overview(std::FILE* stream) {
  fmt::print(stream, "usage: minke COMMAND [FLAGS]\n\n");
  for (const Command& command : kCommands) fmt::print(stream, "  {:<12}{}\n", command.name, command.summary);
  fmt::print(stream, "\nminke COMMAND --help lists a command's flags, and minke --version prints the version.\n");
}

int run_command(const Command& command, Arguments arguments) {
  for (const std::string& argument : command.usage.empty() ? Arguments() : arguments) {
    if (argument == "--help=markdown") {
      fmt::print("{}", flags_markdown());
      return kExitFine;
    }
    if (argument == "--help" || argument == "-h") {
      fmt::print("usage: {}\n\n{}.\n{}", command.usage, command.summary, flags_help());
      return kExitFine;
    }
  }
  return command.run(arguments);
}

int dispatch(Arguments arguments) {
  if (arguments.empty()) {
    print_overview(stderr);
    return kExitRefused;
  }
  const std::string& name = arguments.front();
  if (name == "--version") {
    fmt::print("minke {}\n", version());
    return kExitFine;
  }
  if (name == "--help" || name == "-h" || name == "help") {
    print_overview(stdout);
    return kExitFine;
  }
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    throw InputError("{:.80} is not a command of minke.", name.substr(0, name.find('=')))
        .with_fix("minke --help lists them.");
  }
  return run_command(*command, arguments.subspan(1));
}

int report(int status, std::string message, std::string fix = "") {
  print_problems(std::array{Problem{.message = std::move(message), .fix = std::move(fix)}});
  return status;
}

}  // namespace
}  // namespace minke

int main(int count, char** words) {
  using namespace minke;
  try {
    const int status = dispatch(std::vector<std::string>(words + 1, words + count));
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return report(kExitFailed, fmt::format("The output cannot be written: {}.", std::strerror(errno)));
  } catch (const InputError& error) {
    return report(kExitRefused, error.what(), error.fix());
  } catch (const std::bad_alloc&) {
    return report(kExitFailed, "The system refused to allocate more memory.");
  } catch (const std::exception& error) {
    return report(kExitFailed, error.what());
  }
}
