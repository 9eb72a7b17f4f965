#include "options/flag_values.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "options/flags.h"

namespace minke {
namespace {

struct ValueWriter {
  Json operator()(std::monostate) const { return nullptr; }
  Json operator()(std::string Settings::* member) const {
    return (settings.*member).empty() ? Json() : Json(settings.*member);
  }
  template <class Value>
  Json operator()(Value Settings::* member) const {
    return settings.*member;
  }

  const Settings& settings;
};

}  // namespace

Json flag_values(const Settings& settings) {
  Json values = Json::object();
  for (const FlagGroup& group : flag_table()) {
    for (const Flag& flag : group.flags) {
      if (group.support != Support::Honoured || flag.text == TextKind::Secret) continue;
      std::string key(flag.name().substr(2));
      std::ranges::replace(key, '-', '_');
      values[key] = std::visit(ValueWriter{settings}, flag.member);
    }
  }
  return values;
}

void check_json_object(std::string_view text, std::string_view flag) {
  const Json value = parse_json(text, flag);
  if (!value.is_object()) throw InputError("{} must be a JSON object, not a JSON {}.", flag, value.type_name());
}

std::string json_string(std::string_view text) { return dump_json(text); }

}  // namespace minke
