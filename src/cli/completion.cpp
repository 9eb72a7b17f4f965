#include "cli/completion.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/split.h"
#include "options/flags.h"

namespace minke {
namespace {

using Commands = std::span<const CompletedCommand>;

struct Option {
  std::string_view name;
  std::string_view help;
  bool takes_value = false;
  std::string_view choices;  // separated by spaces; without any, a value is completed as a path
};

std::vector<Option> options_of(const CompletedCommand& command) {
  std::vector<Option> options;
  const auto add = [&](std::string_view names, Option option) {
    for (const std::string_view name : split_any(names, " ")) {
      option.name = name;
      if (!std::ranges::contains(options, name, &Option::name)) options.push_back(option);
    }
  };
  for (const CommandFlag& flag : command.own_flags)
    add(flag.names, {.takes_value = flag.takes != CommandFlag::Takes::Nothing});
  for (const FlagGroup& group : flag_table()) {
    if (!command.takes_flag_table || group.support != Support::Honoured) continue;
    for (const Flag& flag : group.flags) {
      const bool named_values = std::holds_alternative<std::string Settings::*>(flag.member);
      add(flag.names, {"", flag.help, flag.arity() != Arity::Switch, named_values ? flag.choices : ""});
    }
  }
  add("--help", {});
  return options;
}

// Between single quotes, as all three shells read it. Zsh's completion also wants its `special` characters escaped.
std::string quote(std::string_view text, std::string_view special = "") {
  std::string quoted = "'";
  for (const char letter : text) {
    if (special.contains(letter)) quoted += '\\';
    quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  }
  return quoted + "'";
}

std::string bash_script(Commands commands) {
  std::string names;
  std::string cases;
  for (const CompletedCommand& command : commands) {
    names += fmt::format("{} ", command.name);
    std::string flags;
    for (const auto& [name, help, takes_value, choices] : options_of(command)) {
      flags += fmt::format("{} ", name);
      if (!choices.empty()) cases += fmt::format("    {}:{}) words={} ;;\n", command.name, name, quote(choices));
      if (takes_value && choices.empty()) cases += fmt::format("    {}:{}) return ;;\n", command.name, name);
    }
    cases += fmt::format("    {}:*) words={} ;;\n", command.name, quote(flags));
  }
  return fmt::format(R"(_minke() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}} words=
  [[ $word == = ]] && word=
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD-2]}}
  COMPREPLY=()
  case ${{COMP_WORDS[1]}}:$previous in
{}  esac
  ((COMP_CWORD == 1)) && words={}
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _minke minke
)",
                     cases, quote(names));
}

std::string zsh_script(Commands commands) {
  std::string names;
  std::string cases;
  for (const CompletedCommand& command : commands) {
    names += fmt::format("    {}:{}\n", command.name, quote(command.summary));
    cases += fmt::format("    {}) _arguments \\\n", command.name);
    for (const auto& [name, help, takes_value, choices] : options_of(command)) {
      const std::string value = choices.empty() ? ":value:_files" : fmt::format(":value:({})", choices);
      cases += fmt::format("      '{}{}['{}']'{} \\\n", name, takes_value ? "=" : "", quote(help, "[]"),
                           takes_value ? quote(value) : "");
    }
    cases += "      '*:path:_files' ;;\n";
  }
  return fmt::format(R"(#compdef minke
local -a names=(
{})
if ((CURRENT == 2)); then
  _describe command names
else
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
fi
)",
                     names, cases);
}

std::string fish_script(Commands commands) {
  std::string script;
  for (const CompletedCommand& command : commands) {
    script += fmt::format("complete -c minke -f -n __fish_use_subcommand -a {} -d {}\n", command.name,
                          quote(command.summary));
    for (const auto& [name, help, takes_value, choices] : options_of(command)) {
      const std::string value = !choices.empty() ? " -x -a " + quote(choices) : takes_value ? " -r" : "";
      script += fmt::format("complete -c minke -n '__fish_seen_subcommand_from {}' -l {}{} -d {}\n", command.name,
                            name.substr(2), value, quote(help));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(std::string_view shell, Commands commands) {
  if (shell == "bash") return bash_script(commands);
  if (shell == "zsh") return zsh_script(commands);
  if (shell == "fish") return fish_script(commands);
  throw InputError("minke completion takes one word: bash, zsh or fish.");
}

}  // namespace minke
