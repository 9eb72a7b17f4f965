#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace minke::jinja {

// Reads tokens, and expressions by Jinja's rules of precedence. Throws an InputError, with `line` left at the fault.
class ExpressionParser {
 public:
  ExpressionParser(std::vector<Token> tokens, int& line);

  const Token& peek(size_t ahead = 0) const;
  const Token& take();
  // For names and symbols.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(Token::Kind kind, std::string_view what);

  Expression parse_expression();
  // Expressions with commas between them make a tuple. In an `if` or `for` tag, `if` begins no conditional.
  Expression parse_tuple(bool conditionals = true);
  Expression parse_name(Expression::Kind kind);
  // A name, a namespace's attribute, or a tuple of targets.
  Expression parse_target();
  // One filter, without its bar.
  Expression parse_filter(Expression subject);

 private:
  [[noreturn]] void fail_expecting(std::string_view what) const;
  bool sees_tuple_end() const;

  Expression parse_or();
  Expression parse_and();
  Expression parse_not();
  Expression parse_comparison();
  Expression parse_arithmetic(int level);
  Expression parse_unary(bool with_filters);
  Expression parse_primary();
  Expression parse_number();
  Expression parse_collection(Expression::Kind kind, std::string_view close);
  Expression parse_postfix(Expression object);
  Expression parse_member(Expression::Kind kind, Expression subject);
  Expression parse_subscript(Expression object);
  Expression parse_test(Expression subject);
  void parse_arguments(Expression& call);

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int& line_;
  int depth_ = 0;
};

}  // namespace minke::jinja
