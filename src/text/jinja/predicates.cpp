#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

// Jinja's tests: what may follow `is`.
namespace minke::jinja {
namespace {

using Kind = Value::Kind;

template <Kind... kKinds>
Value is_kind(const Value& self, const Arguments&) {
  return Value::boolean((self.is(kKinds) || ...));
}

template <Operator kOperator>
Value compares(const Value& self, const Arguments& arguments) {
  return apply(kOperator, self, arguments.get(0));
}

template <bool kValue>
Value is_boolean(const Value& self, const Arguments&) {
  return Value::boolean(self.is(Kind::Bool) && self.is_true() == kValue);
}

Value leaves_remainder(const Value& self, const Value& divisor, int remainder) {
  return Value::boolean(apply(Operator::Modulo, self, divisor) == Value::integer(remainder));
}

template <Case kCase, Case kOtherCase>
Value is_case(const Value& self, const Arguments&) {
  const Value text = to_string(self);
  return Value::boolean(text == change_case(text, kCase) && text != change_case(text, kOtherCase));
}

Value is_same(const Value& self, const Arguments& arguments) {
  return Value::boolean(self.kind() == arguments.get(0).kind() && self == arguments.get(0));
}

constexpr NamedBuiltin kTests[] = {
    {"defined", [](const Value& self, const Arguments&) { return Value::boolean(self.is_defined()); }},
    {"undefined", is_kind<Kind::Undefined>},
    {"none", is_kind<Kind::None>},
    {"string", is_kind<Kind::String>},
    {"mapping", is_kind<Kind::Dict>},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"boolean", is_kind<Kind::Bool>},
    {"integer", is_kind<Kind::Int>},
    {"float", is_kind<Kind::Float>},
    {"number", is_kind<Kind::Bool, Kind::Int, Kind::Float>},
    {"sequence", is_kind<Kind::Undefined, Kind::String, Kind::List, Kind::Tuple, Kind::Dict>},
    {"iterable", is_kind<Kind::Undefined, Kind::String, Kind::List, Kind::Tuple, Kind::Dict, Kind::Generator>},
    {"callable", is_kind<Kind::Undefined, Kind::Callable, Kind::Loop>},
    {"odd", [](const Value& self, const Arguments&) { return leaves_remainder(self, Value::integer(2), 1); }},
    {"even", [](const Value& self, const Arguments&) { return leaves_remainder(self, Value::integer(2), 0); }},
    {"divisibleby", [](const Value& self, const Arguments& by) { return leaves_remainder(self, by.get(0, "num"), 0); }},
    {"lower", is_case<Case::Lower, Case::Upper>},
    {"upper", is_case<Case::Upper, Case::Lower>},
    {"sameas", is_same},
    {"in", compares<Operator::In>},
    {"==", compares<Operator::Equal>},
    {"eq", compares<Operator::Equal>},
    {"equalto", compares<Operator::Equal>},
    {"!=", compares<Operator::NotEqual>},
    {"ne", compares<Operator::NotEqual>},
    {"<", compares<Operator::Less>},
    {"lt", compares<Operator::Less>},
    {"lessthan", compares<Operator::Less>},
    {"<=", compares<Operator::LessOrEqual>},
    {"le", compares<Operator::LessOrEqual>},
    {">", compares<Operator::Greater>},
    {"gt", compares<Operator::Greater>},
    {"greaterthan", compares<Operator::Greater>},
    {">=", compares<Operator::GreaterOrEqual>},
    {"ge", compares<Operator::GreaterOrEqual>},
};

}  // namespace

Value call_test(std::string_view name, const Value& self, const Arguments& arguments) {
  const Builtin test = find_builtin(kTests, name);
  if (test == nullptr) throw InputError("the test '{:.80}' is not supported", name);
  return test(self, arguments);
}

}  // namespace minke::jinja
