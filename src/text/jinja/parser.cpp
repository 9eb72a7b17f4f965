#include "text/jinja/parser.h"

#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/expression_parser.h"

namespace minke::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::string_view source, int& line) : input_(lex(source, line), line) {}

  // Stops before the name of one of the `ends` tags, or at the end of the template if there are none.
  Block parse_block(std::initializer_list<std::string_view> ends) {
    const Descent descent(depth_, kMaxNesting);
    Block block;
    while (input_.peek().kind != Token::Kind::End) {
      const Token& token = input_.take();
      Statement statement{Statement::Kind::Print, token.line};
      if (token.kind == Token::Kind::Text) {
        statement.expressions.push_back({Expression::Kind::Constant, Value::string(token.text)});
      } else if (token.kind == Token::Kind::PrintBegin) {
        statement.expressions.push_back(input_.parse_tuple());
        input_.expect(Token::Kind::PrintEnd, "'}}'");
      } else {
        for (const std::string_view end : ends) {
          if (input_.sees(end)) return block;
        }
        parse_tag(statement);
        end_tag();
      }
      block.push_back(std::move(statement));
    }
    if (ends.size() != 0) throw InputError("'{}' is missing", *ends.begin());
    return block;
  }

 private:
  void end_tag() { input_.expect(Token::Kind::TagEnd, "'%}'"); }

  // Ends the tag that opens a block, reads the block, and gives the name of the tag that closes it.
  std::string_view parse_body(Statement& statement, std::initializer_list<std::string_view> ends) {
    input_.accept(":");
    end_tag();
    statement.blocks.push_back(parse_block(ends));
    return input_.take().text;
  }

  void parse_tag(Statement& statement) {
    const std::string_view name = input_.expect(Token::Kind::Name, "the name of a tag").text;
    if (name == "if") return parse_if(statement);
    if (name == "for") return parse_for(statement);
    if (name == "set") return parse_set(statement);
    if (name == "macro") return parse_macro(statement);
    if (name == "filter")
      return parse_capture(statement, input_.parse_filter({Expression::Kind::Captured}), "endfilter");
    // It marks the assistant's text for training, and changes nothing in a prompt.
    if (name == "generation") return parse_capture(statement, {Expression::Kind::Captured}, "endgeneration");
    if (name != "break" && name != "continue") throw InputError("the tag '{:.40}' is misplaced or not supported", name);
    if (!in_loop_) throw InputError("'{}' is not inside a loop", name);
    statement.kind = name == "break" ? Statement::Kind::Break : Statement::Kind::Continue;
  }

  void parse_if(Statement& statement) {
    statement.kind = Statement::Kind::If;
    std::string_view end = "elif";
    while (end == "elif") {
      statement.expressions.push_back(input_.parse_tuple(false));
      end = parse_body(statement, {"endif", "elif", "else"});
    }
    if (end == "else") parse_body(statement, {"endif"});
  }

  void parse_for(Statement& statement) {
    statement.kind = Statement::Kind::For;
    statement.expressions.push_back(input_.parse_target());
    input_.expect("in");
    statement.expressions.push_back(input_.parse_tuple(false));
    if (input_.accept("if")) statement.expressions.push_back(input_.parse_expression());
    const bool was_in_loop = std::exchange(in_loop_, true);
    const std::string_view end = parse_body(statement, {"endfor", "else"});
    in_loop_ = was_in_loop;
    if (end == "else") parse_body(statement, {"endfor"});
  }

  void parse_set(Statement& statement) {
    statement.kind = Statement::Kind::Set;
    statement.expressions.push_back(input_.parse_target());
    if (!input_.accept("=")) return parse_capture(statement, {Expression::Kind::Captured}, "endset");
    statement.expressions.push_back(input_.parse_tuple());
  }

  void parse_capture(Statement& statement, Expression result, std::string_view end) {
    while (input_.accept("|")) result = input_.parse_filter(std::move(result));
    statement.expressions.push_back(std::move(result));
    parse_body(statement, {end});
  }

  void parse_macro(Statement& statement) {
    statement.kind = Statement::Kind::Macro;
    statement.expressions.push_back(input_.parse_name(Expression::Kind::Variable));
    input_.expect("(");
    while (!input_.accept(")")) {
      statement.expressions.push_back(input_.parse_name(Expression::Kind::Named));
      if (input_.accept("=")) statement.expressions.back().operands.push_back(input_.parse_expression());
      if (!input_.sees(")")) input_.expect(",");
    }
    const bool was_in_loop = std::exchange(in_loop_, false);
    parse_body(statement, {"endmacro"});
    in_loop_ = was_in_loop;
  }

  ExpressionParser input_;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source, int& line) { return StatementParser(source, line).parse_block({}); }

}  // namespace minke::jinja
