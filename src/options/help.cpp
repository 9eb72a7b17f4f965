#include "options/help.h"

#include <fmt/ranges.h>

#include "base/split.h"
#include "options/flags.h"

namespace minke {
namespace {

constexpr std::string_view kMarkdownIntroduction = R"(# Flags

<!-- Made from src/options/flags.cpp by: minke serve --help=markdown > docs/flags.md -->

`minke serve` and `minke plan` take SGLang's flags, by the rules of Python's argparse:

- A flag is its exact name or any prefix that only it has, such as `--tp` or `--context-len`.
- `--flag value` and `--flag=value` are the same; a value that starts with `-` needs the second form.
- The last repeat of a flag wins. The command line overrides `--config`, which overrides the environment.
- The model may be given without `--model`.
- Whole numbers take the suffixes `k`, `M`, `G` and `T` (powers of 1000) and `Ki`, `Mi`, `Gi` and `Ti` (powers of 1024).

A flag that is not on this page is refused, with the nearest name.
[migrating-from-sglang.md](migrating-from-sglang.md) describes `--config` files and the environment.
)";

struct DefaultText {
  std::string operator()(std::string Settings::* member) const { return defaults.*member; }
  std::string operator()(int Settings::* member) const { return fmt::to_string(defaults.*member); }
  std::string operator()(double Settings::* member) const { return fmt::to_string(defaults.*member); }
  std::string operator()(const auto&) const { return ""; }

  Settings defaults;
};

std::string default_text(const Flag& flag) { return std::visit(DefaultText{}, flag.member); }

std::string usage_text(const Flag& flag) {
  return fmt::format("{}{}{}", fmt::join(split_any(flag.names, " "), ", "), flag.value.empty() ? "" : " ", flag.value);
}

std::string meaning_text(const Flag& flag) {
  if (!flag.variable.empty()) return fmt::format("{}. Also set by {}", flag.help, flag.variable);
  if (flag.choices.empty() || !std::holds_alternative<std::string Settings::*>(flag.member))
    return std::string(flag.help);
  return fmt::format("{}. One of: {}", flag.help, fmt::join(split_any(flag.choices, " "), ", "));
}

std::string wrap(std::string_view text, std::string_view indent, size_t width) {
  std::string wrapped;
  size_t column = 0;
  for (const std::string_view word : split_any(text, " ")) {
    if (column > 0 && column + 1 + word.size() > width) {
      wrapped += '\n';
      column = 0;
    }
    const std::string_view gap = column == 0 ? indent : " ";
    wrapped.append(gap).append(word);
    column += gap.size() + word.size();
  }
  return wrapped + '\n';
}

std::string markdown_table(const FlagGroup& group) {
  std::string table = "| Flag | Default | Meaning |\n|---|---|---|\n";
  for (const Flag& flag : group.flags) {
    const std::string value = default_text(flag);
    table += fmt::format("| `{}` | {} | {} |\n", usage_text(flag), value.empty() ? "" : "`" + value + "`",
                         meaning_text(flag));
  }
  return table;
}

std::string markdown_list(const FlagGroup& group) {
  std::vector<std::string> names;
  for (const Flag& flag : group.flags) {
    for (const std::string_view name : split_any(flag.names, " ")) {
      names.push_back(flag.choices.empty() ? fmt::format("`{}`", name) : fmt::format("`{}={}`", name, flag.choices));
    }
  }
  const std::string_view meaning =
      group.support == Support::WithoutEffect
          ? "These tune parts that are not in use. They are accepted, and listed in one line at start."
          : "These ask for something that minke does not do, so they are refused. One shown with a value is accepted "
            "at that value.";
  return fmt::format("{}\n\n{}", meaning, wrap(fmt::to_string(fmt::join(names, ", ")), "", 120));
}

}  // namespace

std::string flags_help() {
  std::string help;
  for (const FlagGroup& group : flag_table()) {
    if (group.support != Support::Honoured) continue;
    help += fmt::format("\n{}:\n", group.title);
    for (const Flag& flag : group.flags) {
      const std::string value = default_text(flag);
      help += fmt::format("  {}{}\n{}", usage_text(flag), value.empty() ? "" : "  (default: " + value + ")",
                          wrap(meaning_text(flag), "      ", 80));
    }
  }
  return help + "\nSGLang's other flags are without effect or refused; --help=markdown lists them.\n";
}

std::string flags_markdown() {
  std::string page(kMarkdownIntroduction);
  for (const FlagGroup& group : flag_table()) {
    page += fmt::format("\n## {}\n\n{}", group.title,
                        group.support == Support::Honoured ? markdown_table(group) : markdown_list(group));
  }
  return page;
}

}  // namespace minke
