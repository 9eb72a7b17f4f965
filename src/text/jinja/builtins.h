#pragma once

#include <span>
#include <string_view>

#include "text/jinja/value.h"

// All that a template can call. None of it reaches a file, a process or the network.
namespace minke::jinja {

// `self` is what is filtered or tested, or whose method this is. Global functions have none.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin call;
};

// These give null for an unknown name.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);
Builtin find_method(const Value& self, std::string_view name);
Builtin find_function(std::string_view name);

// These throw an InputError for one.
Value call_filter(std::string_view name, const Value& self, const Arguments& arguments);
Value call_test(std::string_view name, const Value& self, const Arguments& arguments);

// Python's dict(...), which is also what namespace(...) takes.
Dict make_dict(const Arguments& arguments);
// Python's dict.items().
List item_pairs(const Dict& dict);

}  // namespace minke::jinja
