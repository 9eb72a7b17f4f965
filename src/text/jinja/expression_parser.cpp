#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text/jinja/budget.h"

namespace minke::jinja {
namespace {

using Node = Expression::Kind;

struct OperatorSpelling {
  std::string_view word;
  Operator op;
  int level;  // higher binds tighter
};

constexpr int kComparisonLevel = 0;
constexpr int kTightestLevel = 4;
constexpr OperatorSpelling kOperators[] = {
    {"==", Operator::Equal, 0},       {"!=", Operator::NotEqual, 0}, {"<", Operator::Less, 0},
    {"<=", Operator::LessOrEqual, 0}, {">", Operator::Greater, 0},   {">=", Operator::GreaterOrEqual, 0},
    {"in", Operator::In, 0},          {"+", Operator::Add, 1},       {"-", Operator::Subtract, 1},
    {"~", Operator::Concatenate, 2},  {"*", Operator::Multiply, 3},  {"/", Operator::Divide, 3},
    {"//", Operator::FloorDivide, 3}, {"%", Operator::Modulo, 3},    {"**", Operator::Power, 4},
};

std::optional<Operator> accept_operator(ExpressionParser& parser, int level) {
  if (level == kComparisonLevel && parser.sees("in", 1) && parser.accept("not")) {
    parser.take();
    return Operator::NotIn;
  }
  for (const OperatorSpelling& spelling : kOperators) {
    if (spelling.level == level && parser.accept(spelling.word)) return spelling.op;
  }
  return std::nullopt;
}

// A long chain of operators deepens the tree without deepening the parser, so the tree's height is checked too.
void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  check_nesting(parent.height);
  parent.operands.push_back(std::move(operand));
}

template <class... Operands>
Expression make_node(Node kind, Operands... operands) {
  Expression node{kind};
  (add_operand(node, std::move(operands)), ...);
  return node;
}

Expression make_binary(Operator op, Expression left, Expression right) {
  Expression node = make_node(Node::Binary, std::move(left), std::move(right));
  node.op = op;
  return node;
}

Expression make_constant(Value value) { return {Node::Constant, std::move(value)}; }

}  // namespace

ExpressionParser::ExpressionParser(std::vector<Token> tokens, int& line) : tokens_(std::move(tokens)), line_(line) {}

const Token& ExpressionParser::peek(size_t ahead) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }

const Token& ExpressionParser::take() {
  const Token& token = peek();
  ++next_;
  line_ = token.line;
  return token;
}

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::Name || token.kind == Token::Kind::Symbol) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(fmt::format("'{}'", word));
}

const Token& ExpressionParser::expect(Token::Kind kind, std::string_view what) {
  if (peek().kind != kind) fail_expecting(what);
  return take();
}

void ExpressionParser::fail_expecting(std::string_view what) const {
  throw InputError("{} is expected, not '{:.40}'", what, peek().text);
}

bool ExpressionParser::sees_tuple_end() const {
  return peek().kind == Token::Kind::PrintEnd || peek().kind == Token::Kind::TagEnd || sees(")");
}

Expression ExpressionParser::parse_tuple(bool conditionals) {
  const auto parse_item = [&] { return conditionals ? parse_expression() : parse_or(); };
  Expression first = parse_item();
  if (!sees(",")) return first;
  Expression tuple = make_node(Node::Tuple, std::move(first));
  while (accept(",") && !sees_tuple_end()) add_operand(tuple, parse_item());
  return tuple;
}

Expression ExpressionParser::parse_name(Node kind) {
  return {kind, Value::string(expect(Token::Kind::Name, "a name").text)};
}

Expression ExpressionParser::parse_target() {
  const Descent descent(depth_, kMaxNesting);
  Expression tuple{Node::Tuple};
  do {
    if (accept("(")) {
      add_operand(tuple, parse_target());
      expect(")");
      continue;
    }
    Expression target = parse_name(Node::Variable);
    if (accept(".")) target = parse_member(Node::Attribute, std::move(target));
    add_operand(tuple, std::move(target));
  } while (accept(","));
  return tuple.operands.size() == 1 ? std::move(tuple.operands.front()) : std::move(tuple);
}

Expression ExpressionParser::parse_expression() {
  const Descent descent(depth_, kMaxNesting);
  Expression result = parse_or();
  while (accept("if")) {
    Expression condition = parse_or();
    Expression otherwise = accept("else") ? parse_expression() : Expression();
    result = make_node(Node::Conditional, std::move(condition), std::move(result), std::move(otherwise));
  }
  return result;
}

Expression ExpressionParser::parse_or() {
  Expression left = parse_and();
  while (accept("or")) left = make_node(Node::Or, std::move(left), parse_and());
  return left;
}

Expression ExpressionParser::parse_and() {
  Expression left = parse_not();
  while (accept("and")) left = make_node(Node::And, std::move(left), parse_not());
  return left;
}

Expression ExpressionParser::parse_not() {
  if (!accept("not")) return parse_comparison();
  const Descent descent(depth_, kMaxNesting);
  return make_node(Node::Not, parse_not());
}

Expression ExpressionParser::parse_comparison() {
  Expression chain = make_node(Node::Comparison, parse_arithmetic(kComparisonLevel + 1));
  while (const std::optional<Operator> op = accept_operator(*this, kComparisonLevel)) {
    Expression link = make_node(Node::Link, parse_arithmetic(kComparisonLevel + 1));
    link.op = *op;
    add_operand(chain, std::move(link));
  }
  return chain.operands.size() == 1 ? std::move(chain.operands.front()) : std::move(chain);
}

Expression ExpressionParser::parse_arithmetic(int level) {
  if (level > kTightestLevel) return parse_unary(true);
  Expression left = parse_arithmetic(level + 1);
  while (const std::optional<Operator> op = accept_operator(*this, level)) {
    left = make_binary(*op, std::move(left), parse_arithmetic(level + 1));
  }
  return left;
}

Expression ExpressionParser::parse_unary(bool with_filters) {
  Expression result;
  if (sees("-") || sees("+")) {
    const Descent descent(depth_, kMaxNesting);
    const Operator op = take().text == "-" ? Operator::Subtract : Operator::Add;
    result = make_binary(op, make_constant(Value::integer(0)), parse_unary(false));
  } else {
    result = parse_postfix(parse_primary());
  }
  while (with_filters && (sees("|") || sees("is"))) {
    result = take().text == "|" ? parse_filter(std::move(result)) : parse_test(std::move(result));
  }
  return result;
}

Expression ExpressionParser::parse_primary() {
  if (accept("true") || accept("True")) return make_constant(Value::boolean(true));
  if (accept("false") || accept("False")) return make_constant(Value::boolean(false));
  if (accept("none") || accept("None")) return make_constant(Value::none());
  if (accept("[")) return parse_collection(Node::List, "]");
  if (accept("{")) return parse_collection(Node::Dict, "}");
  if (accept("(")) {
    Expression inside = sees(")") ? Expression{Node::Tuple} : parse_tuple();
    expect(")");
    return inside;
  }
  if (peek().kind == Token::Kind::Name) return parse_name(Node::Variable);
  if (peek().kind == Token::Kind::Integer || peek().kind == Token::Kind::Float) return parse_number();
  std::string text = expect(Token::Kind::String, "an expression").text;
  while (peek().kind == Token::Kind::String) text += take().text;
  return make_constant(Value::string(text));
}

Expression ExpressionParser::parse_number() {
  const Token& token = take();
  const std::string_view digits = token.text;
  const bool is_whole = token.kind == Token::Kind::Integer;
  uint64_t whole = 0;
  double real = 0;
  const std::from_chars_result result = is_whole ? std::from_chars(digits.begin(), digits.end(), whole)
                                                 : std::from_chars(digits.begin(), digits.end(), real);
  if (result.ec != std::errc()) throw InputError("the number {:.40} is out of range", digits);
  return make_constant(is_whole ? Value::integer(whole) : Value::real(real));
}

Expression ExpressionParser::parse_collection(Node kind, std::string_view close) {
  Expression collection{kind};
  while (!accept(close)) {
    add_operand(collection, parse_expression());
    if (kind == Node::Dict) {
      expect(":");
      add_operand(collection, parse_expression());
    }
    if (!sees(close)) expect(",");
  }
  return collection;
}

Expression ExpressionParser::parse_postfix(Expression object) {
  while (true) {
    if (accept("[")) {
      object = parse_subscript(std::move(object));
    } else if (sees("(")) {
      object = make_node(Node::Call, std::move(object));
      parse_arguments(object);
    } else if (!accept(".")) {
      return object;
    } else if (peek().kind == Token::Kind::Integer) {
      object = make_node(Node::Item, std::move(object), parse_number());
    } else {
      object = parse_member(Node::Attribute, std::move(object));
    }
  }
}

Expression ExpressionParser::parse_member(Node kind, Expression subject) {
  Expression member = parse_name(kind);
  add_operand(member, std::move(subject));
  return member;
}

Expression ExpressionParser::parse_subscript(Expression object) {
  const auto parse_bound = [&] { return sees(":") || sees("]") ? make_constant(Value::none()) : parse_expression(); };
  Expression subscript = make_node(Node::Item, std::move(object), sees(":") ? parse_bound() : parse_expression());
  if (accept(":")) {
    subscript.kind = Node::Slice;
    add_operand(subscript, parse_bound());
    add_operand(subscript, accept(":") ? parse_bound() : make_constant(Value::none()));
  }
  expect("]");
  return subscript;
}

Expression ExpressionParser::parse_filter(Expression subject) {
  Expression filter = parse_member(Node::Filter, std::move(subject));
  if (sees("(")) parse_arguments(filter);
  return filter;
}

Expression ExpressionParser::parse_test(Expression subject) {
  const bool negated = accept("not");
  Expression test = parse_member(Node::Test, std::move(subject));
  // One argument may follow without parentheses.
  const bool sees_keyword = sees("and") || sees("or") || sees("if") || sees("else") || sees("is");
  const bool sees_atom = peek().kind >= Token::Kind::Name && peek().kind <= Token::Kind::Float;
  if (sees("(")) {
    parse_arguments(test);
  } else if ((sees_atom && !sees_keyword) || sees("[") || sees("{")) {
    add_operand(test, parse_postfix(parse_primary()));
  }
  return negated ? make_node(Node::Not, std::move(test)) : std::move(test);
}

void ExpressionParser::parse_arguments(Expression& call) {
  expect("(");
  while (!accept(")")) {
    if (sees("=", 1)) {
      Expression named = parse_name(Node::Named);
      take();
      add_operand(named, parse_expression());
      add_operand(call, std::move(named));
    } else {
      add_operand(call, parse_expression());
    }
    if (!sees(")")) expect(",");
  }
}

}  // namespace minke::jinja
