#include "text/jinja/from_json.h"

#include "base/json.h"
#include "text/jinja/budget.h"

namespace minke::jinja {
namespace {

struct JsonConverter {
  bool marked;
  bool is_input;

  Value convert_string(std::string_view text) const {
    if (is_input) Budget::allow_for_input(0, text.size());
    return Value::string(text, marked);
  }

  Value convert(const Json& json) const {
    if (is_input) Budget::allow_for_input(1, 0);
    if (json.is_string()) return convert_string(json.get_ref<const std::string&>());
    if (json.is_boolean()) return Value::boolean(json.get<bool>());
    if (json.is_number_unsigned()) return Value::integer(json.get<uint64_t>());
    if (json.is_number_integer()) return Value::integer(json.get<int64_t>());
    if (json.is_number_float()) return Value::real(json.get<double>());
    if (json.is_array()) {
      Budget::spend_bytes(json.size() * sizeof(Value));
      List items;
      items.reserve(json.size());
      for (const Json& item : json) items.push_back(convert(item));
      return Value::list(std::move(items));
    }
    if (!json.is_object()) return Value::none();
    Dict entries;
    for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
      entries.set(convert_string(key), convert(value));
    }
    return Value::dict(std::move(entries));
  }
};

}  // namespace

Value import_json(const Json& json, bool marked) { return JsonConverter{marked, true}.convert(json); }

Value parse_json_value(const Value& text, std::string_view what) {
  const bool marked = text.any_marked(0, text.as_string().size());
  return JsonConverter{marked, false}.convert(parse_json(text.as_string(), what));
}

}  // namespace minke::jinja
