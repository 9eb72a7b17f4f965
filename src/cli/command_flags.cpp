#include "cli/command_flags.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "base/split.h"

namespace minke {
namespace {

std::string_view flag_name_in(std::string_view word) { return word.substr(0, word.find('=')); }

InputError unknown_flag(std::string_view word, std::string_view command) {
  return InputError("{:.80} is not a flag of minke {}.", flag_name_in(word), command)
      .with_fix("minke {} --help lists them; the flags of serve need --model.", command);
}

}  // namespace

CommandFlags::CommandFlags(std::string_view command, std::span<const CommandFlag> known,
                           std::span<const std::string> words, Others others) {
  using enum CommandFlag::Takes;
  for (auto next = words.begin(); next != words.end();) {
    const std::string& word = *next++;
    if (word == "--help" || word == "-h") {
      help_ = true;
      return;
    }
    if (word == "--") {
      serve_flags_.insert(serve_flags_.end(), next, words.end());
      break;
    }
    const std::string_view typed = flag_name_in(word);
    const auto flag = std::ranges::find_if(known, [&](const auto& one) { return list_contains(one.names, typed); });
    if (flag == known.end()) {
      if (others == Others::Refuse) throw unknown_flag(word, command);
      serve_flags_.push_back(word);
      continue;
    }
    const std::string_view name = split_any(flag->names, " ").front();
    if (flag->takes == Nothing) {
      if (typed != word) throw InputError("{} takes no value.", typed);
      values_.emplace_back(name, "");
      continue;
    }
    if (typed == word && next == words.end()) throw InputError("{} needs a value.", typed);
    values_.emplace_back(name, typed == word ? *next++ : word.substr(typed.size() + 1));
    while (flag->takes == Several && next != words.end() && !next->starts_with('-'))
      values_.emplace_back(name, *next++);
  }
  if (!has("--model") && !serve_flags_.empty()) throw unknown_flag(serve_flags_.front(), command);
}

std::vector<std::string> CommandFlags::all(std::string_view name) const {
  std::vector<std::string> found;
  for (const auto& [flag, value] : values_) {
    if (flag == name) found.push_back(value);
  }
  return found;
}

std::optional<std::string> CommandFlags::text(std::string_view name) const {
  return has(name) ? std::optional(all(name).back()) : std::nullopt;
}

std::optional<double> CommandFlags::number(std::string_view name, double least) const {
  if (!has(name)) return std::nullopt;
  if (const auto value = parse_number(*text(name)); value && *value >= least) return value;
  throw InputError("{} must be a number of at least {}, not '{:.80}'.", name, least, *text(name));
}

std::optional<int64_t> CommandFlags::integer(std::string_view name, int64_t least, int64_t most) const {
  if (!has(name)) return std::nullopt;
  if (const auto value = parse_size(*text(name)); value && *value >= least && *value <= most) return value;
  throw InputError("{} must be a whole number from {} to {}, not '{:.80}'.", name, least, most, *text(name));
}

std::optional<std::vector<std::string>> CommandFlags::serve_flags() const {
  if (!has("--model")) return std::nullopt;
  std::vector<std::string> flags = serve_flags_;
  flags.push_back("--model=" + *text("--model"));
  return flags;
}

}  // namespace minke
