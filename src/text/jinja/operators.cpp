#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace minke::jinja {
namespace {

using Kind = Value::Kind;

// Any two integers within this can be added or divided without overflow.
constexpr Integer kLargestInteger = Integer{1} << 100;

Integer checked_integer(Integer value, bool overflowed = false) {
  if (overflowed || value > kLargestInteger || value < -kLargestInteger) throw InputError("an integer grows too large");
  return value;
}

Integer checked_product(Integer left, Integer right) {
  Integer product = 0;
  const bool overflowed = __builtin_mul_overflow(left, right, &product);
  return checked_integer(product, overflowed);
}

Integer integer_arithmetic(Operator op, Integer left, Integer right) {
  if (op == Operator::Add) return checked_integer(left + right);
  if (op == Operator::Subtract) return checked_integer(left - right);
  if (op == Operator::Multiply) return checked_product(left, right);
  if (op == Operator::Power) {
    if (right == 0) return 1;
    const Integer half = integer_arithmetic(op, left, right / 2);
    return checked_product(checked_product(half, half), right % 2 == 0 ? 1 : left);
  }
  const Integer floor = left / right - (left % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
  return op == Operator::FloorDivide ? floor : left - floor * right;
}

double real_arithmetic(Operator op, double left, double right) {
  if (op == Operator::Add) return left + right;
  if (op == Operator::Subtract) return left - right;
  if (op == Operator::Multiply) return left * right;
  if (op == Operator::Divide) return left / right;
  if (op == Operator::Power) return std::pow(left, right);
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  return op == Operator::Modulo ? remainder : std::round((left - remainder) / right);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) {
    throw InputError("{} cannot be combined with {}", left.describe(), right.describe());
  }
  const bool divides = op == Operator::Divide || op == Operator::FloorDivide || op == Operator::Modulo;
  if (divides && !right.is_true()) throw InputError("a number is divided by zero");
  const bool fraction = op == Operator::Divide || (op == Operator::Power && right.as_real() < 0);
  if (left.is_integral() && right.is_integral() && !fraction) {
    return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
  }
  return Value::real(real_arithmetic(op, left.as_real(), right.as_real()));
}

void extend(List& items, const List& more) {
  Budget::spend_bytes(more.size() * sizeof(Value));
  items.insert(items.end(), more.begin(), more.end());
}

Value add_values(const Value& left, const Value& right) {
  if (left.is(Kind::String) && right.is(Kind::String)) return left.concatenate(right);
  if (!left.is_list() || left.kind() != right.kind()) return arithmetic(Operator::Add, left, right);
  List items = left.as_list();
  extend(items, right.as_list());
  return Value::list(std::move(items), left.kind());
}

Value multiply_values(const Value& left, const Value& right) {
  if (left.is_integral() && !right.is_number()) return multiply_values(right, left);
  if (left.is(Kind::String)) {
    MarkedText text;
    for (Integer i = 0; i < right.as_integer(); ++i) left.append_to(text);
    return Value::string(std::move(text));
  }
  if (!left.is_list()) return arithmetic(Operator::Multiply, left, right);
  List items;
  for (Integer i = 0; i < right.as_integer(); ++i) extend(items, left.as_list());
  return Value::list(std::move(items), left.kind());
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::Dict)) return container.as_dict().find(item) != nullptr;
  if (container.is(Kind::String)) return find_part(container.as_string(), item.as_string()) != std::string_view::npos;
  const Value items = container.iterate();
  return std::ranges::contains(items.as_list(), item);
}

Value loop_attribute(const Loop& loop, const Value& name) {
  const List& items = loop.items.as_list();
  const std::string_view field = name.as_string();
  const size_t left = items.size() - loop.index;
  if (field == "index0") return Value::integer(loop.index);
  if (field == "index") return Value::integer(loop.index + 1);
  if (field == "first") return Value::boolean(loop.index == 0);
  if (field == "last") return Value::boolean(left == 1);
  if (field == "length") return Value::integer(items.size());
  if (field == "revindex") return Value::integer(left);
  if (field == "revindex0") return Value::integer(left - 1);
  if (field == "depth") return Value::integer(1);
  if (field == "depth0") return Value::integer(0);
  if (field == "previtem" && loop.index > 0) return items[loop.index - 1];
  if (field == "nextitem" && left > 1) return items[loop.index + 1];
  return Value::undefined(name);
}

Value find_item(const Value& object, const Value& key) {
  if (!object.is_defined()) object.fail_as("something with items or attributes");
  if (object.is(Kind::Dict) || object.is(Kind::Namespace)) {
    const Value* value = (object.is(Kind::Dict) ? object.as_dict() : object.as_namespace()).find(key);
    if (value != nullptr) return *value;
  } else if (object.is(Kind::Loop) && key.is(Kind::String)) {
    return loop_attribute(object.as_loop(), key);
  } else if (key.is_integral() && (object.is_list() || object.is(Kind::String))) {
    const Integer length = object.length();
    const Integer index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
    if (index >= 0 && index < length) {
      if (object.is_list()) return object.as_list()[index];
      return get_slice(object, Value::integer(index), Value::integer(index + 1), Value::none());
    }
  }
  return Value::undefined(key);
}

Value bind_method(const Value& object, const Value& name) {
  if (!name.is(Kind::String) || find_method(object, name.as_string()) == nullptr) return Value::undefined(name);
  return Value::callable({.name = std::string(name.as_string()), .self = object});
}

}  // namespace

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::Add:
      return add_values(left, right);
    case Operator::Multiply:
      return multiply_values(left, right);
    case Operator::Modulo:
      if (!left.is(Kind::String)) return arithmetic(op, left, right);
      return format_percent(left, right.is(Kind::Tuple) ? right.as_list() : List{right});
    case Operator::Concatenate:
      return to_string(left).concatenate(to_string(right));
    case Operator::Equal:
      return Value::boolean(left == right);
    case Operator::NotEqual:
      return Value::boolean(left != right);
    case Operator::Less:
      return Value::boolean(left < right);
    case Operator::LessOrEqual:
      return Value::boolean(left <= right);
    case Operator::Greater:
      return Value::boolean(left > right);
    case Operator::GreaterOrEqual:
      return Value::boolean(left >= right);
    case Operator::In:
      return Value::boolean(contains(right, left));
    case Operator::NotIn:
      return Value::boolean(!contains(right, left));
    default:
      return arithmetic(op, left, right);
  }
}

Value get_attribute(const Value& object, const Value& name) {
  const Value method = bind_method(object, name);
  return method.is_defined() ? method : find_item(object, name);
}

Value get_item(const Value& object, const Value& key) {
  const Value item = find_item(object, key);
  return item.is_defined() ? item : bind_method(object, key);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  const Integer stride = step.is(Kind::None) ? 1 : step.as_integer();
  if (stride == 0) throw InputError("a slice has a step of zero");
  const bool is_text = object.is(Kind::String);
  const std::vector<uint32_t> offsets = character_offsets(is_text ? object.as_string() : "");
  const Integer length = is_text ? offsets.size() - 1 : object.as_list().size();

  const Integer lowest = stride > 0 ? 0 : -1;
  const auto resolve = [&](const Value& bound, bool defaults_to_top) {
    if (bound.is(Kind::None)) return defaults_to_top ? lowest + length : lowest;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? length : 0), lowest, lowest + length);
  };
  const Integer first = resolve(start, stride < 0);
  const Integer end = resolve(stop, stride > 0);
  if (is_text && stride == 1) return object.substring(offsets[first], offsets[std::max(first, end)]);

  MarkedText text;
  List items;
  for (Integer i = first; stride > 0 ? i < end : i > end; i += stride) {
    if (is_text) {
      object.append_to(text, offsets[i], offsets[i + 1]);
    } else {
      items.push_back(object.as_list()[i]);
    }
  }
  return is_text ? Value::string(std::move(text)) : Value::list(std::move(items), object.kind());
}

List sorted(const List& items, const List& keys, bool reverse) {
  std::vector<size_t> order(items.size());
  std::ranges::iota(order, 0);
  // NaN is refused because the sort may run out of bounds if the order is not a strict weak one.
  const auto less = [](const Value& a, const Value& b) {
    const std::partial_ordering ordering = a <=> b;
    if (ordering == std::partial_ordering::unordered) throw InputError("NaN has no order");
    return std::is_lt(ordering);
  };
  std::ranges::stable_sort(order,
                           [&](size_t a, size_t b) { return less(keys[reverse ? b : a], keys[reverse ? a : b]); });
  List result;
  result.reserve(items.size());
  for (const size_t place : order) result.push_back(items[place]);
  return result;
}

}  // namespace minke::jinja
