#pragma once

#include "text/jinja/value.h"

namespace minke::jinja {

enum class Operator {
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  Concatenate,
  Equal,
  NotEqual,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
  In,
  NotIn,
};

Value apply(Operator op, const Value& left, const Value& right);

// `object.name` tries methods before items, and `object[key]` the other way round. What is not there is undefined.
Value get_attribute(const Value& object, const Value& name);
Value get_item(const Value& object, const Value& key);
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

// The items in the order of their keys. Equal ones stay as they were.
List sorted(const List& items, const List& keys, bool reverse = false);

}  // namespace minke::jinja
