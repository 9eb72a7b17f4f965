#include "options/parse.h"

#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/ranges.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/split.h"
#include "options/config_file.h"
#include "options/flag_values.h"
#include "options/flags.h"

namespace minke {
namespace {

// Variables that start like this are meant for SGLang, or for the libraries under it.
constexpr std::array kForeignVariables{"SGLANG_", "SGL_", "DEEPEP_", "HCCL_", "MCCL_", "NVSHMEM_", "KT_"};

struct Spelling {
  std::string_view name;
  const Flag* flag;
  Support support;
};

struct GivenFlag {
  Spelling spelling;
  std::vector<std::string> values;
  bool on = true;  // a file or a variable may turn a switch off
};

std::vector<Spelling> all_spellings() {
  std::vector<Spelling> spellings;
  for (const FlagGroup& group : flag_table()) {
    for (const Flag& flag : group.flags) {
      for (const std::string_view name : split_any(flag.names, " ")) spellings.push_back({name, &flag, group.support});
    }
  }
  return spellings;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      diagonal =
          std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

Spelling resolve(std::string_view typed, std::span<const Spelling> spellings) {
  if (const auto exact = std::ranges::find(spellings, typed, &Spelling::name); exact != spellings.end()) return *exact;

  std::vector<Spelling> matches;
  for (const Spelling& spelling : spellings) {
    const bool alias_of_last = !matches.empty() && matches.back().flag == spelling.flag;
    if (typed.size() > 2 && spelling.name.starts_with(typed) && !alias_of_last) matches.push_back(spelling);
  }
  const auto is_rare = [](const Spelling& spelling) { return spelling.flag->rare; };
  if (!std::ranges::all_of(matches, is_rare)) std::erase_if(matches, is_rare);
  if (matches.size() == 1) return matches.front();
  if (!matches.empty()) {
    std::vector<std::string_view> names(matches.size());
    std::ranges::transform(matches, names.begin(), &Spelling::name);
    throw InputError("{} is the start of several flags.", typed).with_fix("write one of {}.", fmt::join(names, ", "));
  }

  // A flag that was quoted together with its value may hold a key.
  const std::string_view shown = typed.substr(0, std::min<size_t>(typed.find(' '), 80));
  const auto distance = [&](const Spelling& spelling) { return edit_distance(shown, spelling.name); };
  throw InputError("{}{} is not a flag of minke.", shown, shown == typed ? "" : "...")
      .with_fix("the nearest is {}; --help lists them.", std::ranges::min(spellings, {}, distance).name);
}

bool looks_like_flag(std::string_view argument) {
  return argument.size() > 1 && argument.starts_with('-') && !parse_number(argument);
}

std::vector<GivenFlag> split_flags(std::span<const std::string> arguments, std::span<const Spelling> spellings) {
  std::vector<GivenFlag> flags;
  std::vector<std::string_view> loose;
  for (size_t next = 0; next < arguments.size();) {
    const std::string_view argument = arguments[next++];
    if (!looks_like_flag(argument)) {
      loose.push_back(argument);
      continue;
    }
    const size_t equals = argument.find('=');
    GivenFlag given{resolve(argument.substr(0, equals), spellings)};
    const Arity arity = given.spelling.flag->arity();
    if (equals != std::string_view::npos) {
      if (arity == Arity::Switch) throw InputError("{} takes no value.", given.spelling.name);
      given.values.emplace_back(argument.substr(equals + 1));
    } else if (arity != Arity::Switch) {
      while (next < arguments.size() && !looks_like_flag(arguments[next])) {
        given.values.emplace_back(arguments[next++]);
        if (arity == Arity::One) break;
      }
      if (given.values.empty()) throw InputError("{} needs a value.", given.spelling.name);
    }
    flags.push_back(std::move(given));
  }

  const Spelling model = resolve("--model", spellings);
  const bool named =
      std::ranges::any_of(flags, [&](const GivenFlag& given) { return given.spelling.flag == model.flag; });
  if (loose.size() > (named ? 0 : 1)) throw InputError("The argument '{:.80}' belongs to no flag.", loose.back());
  if (!loose.empty()) flags.push_back({model, {std::string(loose.front())}});
  return flags;
}

std::optional<GivenFlag> read_entry(ConfigEntry entry, std::span<const Spelling> spellings) {
  const Spelling spelling = resolve(entry.flag, spellings);
  const Arity arity = spelling.flag->arity();
  if (entry.values.empty()) {
    if (spelling.flag->text != TextKind::Secret) return std::nullopt;
    // A template's unset variable, or a key that starts with # or &, must not quietly leave the server open.
    throw InputError("{} has no value.", spelling.name).with_fix("put the key in quotes, or remove the line.");
  }
  if (spelling.name == "--config") throw InputError("--config cannot name a further file.");
  if (arity == Arity::Switch && !entry.truth) throw InputError("{} must be true or false.", spelling.name);
  if (arity == Arity::One && entry.values.size() > 1) throw InputError("{} takes one value.", spelling.name);
  return GivenFlag{spelling, std::move(entry.values), arity != Arity::Switch || *entry.truth};
}

std::vector<GivenFlag> flags_in_file(const std::string& path, std::span<const Spelling> spellings) {
  std::vector<GivenFlag> flags;
  for (ConfigEntry& entry : read_config_file(path)) {
    try {
      if (auto given = read_entry(std::move(entry), spellings)) flags.push_back(std::move(*given));
    } catch (const InputError& error) {
      throw InputError("In {}, {}", path, error.what()).with_fix("{}", error.fix());
    }
  }
  return flags;
}

GivenFlag read_variable(const Spelling& spelling, std::string_view value) {
  GivenFlag given{{spelling.flag->variable, spelling.flag, spelling.support}, {std::string(value)}};
  if (spelling.flag->arity() != Arity::Switch) return given;
  given.on = list_contains("1 true yes y", lower_case(value));
  if (given.on || list_contains("0 false no n", lower_case(value))) return given;
  throw InputError("{} must be true or false, not '{:.80}'.", given.spelling.name, value);
}

// Adds the names of SGLang's other variables to `unused`.
std::vector<GivenFlag> flags_in_environment(std::span<const Spelling> spellings, std::vector<std::string>& unused) {
  std::vector<GivenFlag> flags;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    const auto starts_name = [&](const char* start) { return text.starts_with(start); };
    if (equals >= text.size() - 1 || std::ranges::none_of(kForeignVariables, starts_name)) continue;
    const std::string_view name = text.substr(0, equals);
    const auto set = std::ranges::find(spellings, name, [](const Spelling& known) { return known.flag->variable; });
    if (set == spellings.end()) {
      unused.emplace_back(name);
    } else {
      flags.push_back(read_variable(*set, text.substr(equals + 1)));
    }
  }
  return flags;
}

// Keeps the last of each flag's repeats.
void override_flags(std::vector<GivenFlag>& flags, std::vector<GivenFlag> later) {
  for (GivenFlag& given : later) {
    std::erase_if(flags, [&](const GivenFlag& earlier) { return earlier.spelling.flag == given.spelling.flag; });
    if (given.on) flags.push_back(std::move(given));
  }
}

std::vector<GivenFlag> gather_flags(std::span<const std::string> arguments, std::vector<std::string>& unused) {
  const std::vector<Spelling> spellings = all_spellings();
  std::vector<GivenFlag> typed;
  override_flags(typed, split_flags(arguments, spellings));

  std::vector<GivenFlag> flags;
  override_flags(flags, flags_in_environment(spellings, unused));
  for (const GivenFlag& given : typed) {
    if (given.spelling.name == "--config") override_flags(flags, flags_in_file(given.values.front(), spellings));
  }
  override_flags(flags, std::move(typed));
  return flags;
}

// Checks a flag's value and stores it, whichever type its member has.
class ValueReader {
 public:
  ValueReader(const GivenFlag& given, Settings& settings)
      : flag_(*given.spelling.flag), name_(given.spelling.name), values_(given.values), settings_(settings) {}

  void operator()(std::monostate) const {}
  void operator()(bool Settings::* member) const { settings_.*member = true; }
  void operator()(int Settings::* member) const { settings_.*member = static_cast<int>(whole()); }
  void operator()(std::optional<int> Settings::* member) const { settings_.*member = static_cast<int>(whole()); }
  void operator()(std::optional<int64_t> Settings::* member) const { settings_.*member = whole(); }
  void operator()(double Settings::* member) const { settings_.*member = in_range(parse_number(value()), "a number"); }
  void operator()(std::string Settings::* member) const { settings_.*member = text(); }

  void operator()(std::vector<std::string> Settings::* member) const {
    for (const std::string_view list : values_) {
      for (const std::string_view item : split_any(list, ", ")) (settings_.*member).emplace_back(item);
    }
  }

 private:
  std::string_view value() const { return values_.front(); }

  int64_t whole() const {
    const auto number = parse_size(value());
    return list_contains(flag_.choices, value()) ? *number : in_range(number, "a whole number");
  }

  template <class Number>
  Number in_range(std::optional<Number> number, std::string_view kind) const {
    if (number && *number >= static_cast<Number>(flag_.least) && *number <= static_cast<Number>(flag_.most)) {
      return *number;
    }
    throw InputError("{} must be {}{}{} from {} to {}, not '{:.80}'.", name_, flag_.choices,
                     flag_.choices.empty() ? "" : " or ", kind, flag_.least, flag_.most, value());
  }

  std::string text() const {
    // An unset shell variable must not quietly turn a key off.
    if (value().empty()) throw InputError("{} needs a value that is not empty.", name_);
    if (flag_.text == TextKind::JsonObject) check_json_object(value(), name_);
    if (flag_.choices.empty()) return std::string(value());

    std::vector<std::string> options;
    for (const std::string_view choice : split_any(flag_.choices, " ")) {
      if (lower_case(choice) == lower_case(value())) return std::string(choice);
      options.push_back(fmt::format("{} {}", name_, choice));
    }
    throw InputError("{} {:.80} is not supported.", name_, value()).with_fix("use {}.", fmt::join(options, " or "));
  }

  const Flag& flag_;
  std::string_view name_;
  std::span<const std::string> values_;
  Settings& settings_;
};

void refuse_unless_neutral(const GivenFlag& given) {
  const auto& [name, flag, support] = given.spelling;
  if (flag->choices.empty()) {
    throw InputError("{} is not supported: it asks for something that minke does not do.", name)
        .with_fix("leave it out.");
  }
  if (list_contains(flag->choices, given.values.front())) return;
  throw InputError("{} {:.80} is not supported.", name, given.values.front())
      .with_fix("use {} {}, or leave it out.", name, flag->choices);
}

}  // namespace

Settings parse_settings(std::span<const std::string> arguments) {
  Settings settings;
  for (const GivenFlag& given : gather_flags(arguments, settings.without_effect)) {
    switch (given.spelling.support) {
      case Support::Honoured:
        std::visit(ValueReader(given, settings), given.spelling.flag->member);
        break;
      case Support::WithoutEffect:
        settings.without_effect.emplace_back(given.spelling.name);
        break;
      case Support::Unsupported:
        refuse_unless_neutral(given);
        break;
    }
  }
  if (settings.model_path.empty()) {
    throw InputError("No model is given.").with_fix("add --model with a folder or a Hugging Face id.");
  }
  if (settings.tokenizer_path.empty()) settings.tokenizer_path = settings.model_path;
  if (settings.served_model_name.empty()) settings.served_model_name = settings.model_path;
  return settings;
}

}  // namespace minke
