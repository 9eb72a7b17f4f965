#include "checkpoint/gguf/variants.h"

#include <algorithm>
#include <cctype>
#include <map>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/split.h"

namespace minke::gguf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kPartEnding = "-#####-of-#####.gguf";
constexpr size_t kMaxListed = 60;

// '#' stands for any digit.
bool starts_like(std::string_view text, std::string_view pattern) {
  return std::ranges::equal(text.substr(0, pattern.size()), pattern, [](unsigned char letter, char wanted) {
    return wanted == '#' ? std::isdigit(letter) != 0 : std::tolower(letter) == wanted;
  });
}

bool is_part(std::string_view name) {
  return name.size() >= kPartEnding.size() && starts_like(name.substr(name.size() - kPartEnding.size()), kPartEnding);
}

std::string_view stem(std::string_view name) {
  return name.substr(0, name.size() - (is_part(name) ? kPartEnding : kExtension).size());
}

std::string part_name(const std::string& name, int part) {
  const size_t number = stem(name).size() + 1;
  return is_part(name) ? std::string(name).replace(number, 5, fmt::format("{:05}", part)) : name;
}

std::string_view without_folder(std::string_view name) { return name.substr(name.rfind('/') + 1); }

// The end of the name, from its last word that is a precision.
std::string_view label(std::string_view name) {
  const std::string_view base = without_folder(stem(name));
  for (size_t start = base.size(); start-- > 0;) {
    if (start > 0 && !std::string_view("-._").contains(base[start - 1])) continue;
    for (const char* precision : {"q#", "iq#", "tq#", "f##", "fp##", "bf##", "mxfp#", "nvfp#"}) {
      if (!starts_like(base.substr(start), precision)) continue;
      return base.substr(base.substr(0, start).ends_with("UD-") ? start - 3 : start);
    }
  }
  return base;
}

// An image encoder, an importance matrix or a hidden file. A model that has imatrix in its name also has a precision.
bool is_no_model(std::string_view name) {
  const std::string base = lower_case(without_folder(name));
  const bool imatrix = base.starts_with("imatrix") || (base.contains("imatrix") && label(base) == stem(base));
  return imatrix || base.contains("mmproj") || base.starts_with('.');
}

}  // namespace

bool has_gguf_extension(std::string_view name) { return lower_case(name).ends_with(kExtension); }

std::vector<std::string> part_names(const std::string& name) {
  const int parts = is_part(name) ? std::stoi(name.substr(name.size() - kExtension.size() - 5)) : 1;
  std::vector<std::string> names;
  for (int part = 1; part <= std::max(parts, 1); ++part) names.push_back(part_name(name, part));
  return names;
}

Variants::Variants(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (has_gguf_extension(name) && !is_no_model(name)) names_.push_back(part_name(name, 1));
  }
  std::ranges::sort(names_);
  names_.erase(std::ranges::unique(names_).begin(), names_.end());
}

Variants Variants::in_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    names.push_back(entry.path().filename());
    for (const auto& inner : fs::directory_iterator(entry, unreadable)) {
      names.push_back(entry.path().filename() / inner.path().filename());
    }
  }
  return Variants(names);
}

std::optional<std::string> Variants::find(std::string_view choice) const {
  const std::string wanted = lower_case(choice);
  std::optional<std::string> found;
  for (const std::string& name : names_) {
    const auto is_wanted = [&](std::string_view text) { return lower_case(text) == wanted; };
    if (!wanted.empty() && !is_wanted(label(name)) && !is_wanted(name) && !is_wanted(stem(name))) continue;
    if (found) return std::nullopt;
    found = name;
  }
  return found;
}

void Variants::refuse(const std::string& model, std::string_view choice) const {
  if (empty()) throw InputError("{} holds no GGUF file.", model);
  std::map<std::string, int> uses;
  for (const std::string& name : names_) ++uses[lower_case(label(name))];
  std::vector<std::string_view> choices;
  for (const std::string& name : names_) {
    if (choices.size() < kMaxListed) choices.push_back(uses[lower_case(label(name))] == 1 ? label(name) : stem(name));
  }
  const std::string cause = choice.empty() ? "needs a choice" : fmt::format("has no single variant {:.80}", choice);
  throw InputError("{} {}; its GGUF variants are {:.100}{}.", model, cause, fmt::join(choices, ", "),
                   names_.size() > kMaxListed ? " and more" : "")
      .with_fix("name one, as in --model {}:{:.100}.", model, choices.front());
}

}  // namespace minke::gguf
