#include "text/jinja/interpreter.h"

#include <deque>
#include <span>
#include <utility>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"

namespace minke::jinja {
namespace {

class Interpreter {
 public:
  enum class Flow { Next, Break, Continue };

  Interpreter(const Dict& variables, int& line) : globals_(variables), line_(line), scopes_(1) {}

  Flow run_block(const Block& block, MarkedText& out) {
    const Descent descent(depth_, kMaxRunDepth);
    Budget::spend(1);
    for (const Statement& statement : block) {
      line_ = statement.line;
      Budget::spend(1);
      if (const Flow flow = run_statement(statement, out); flow != Flow::Next) return flow;
    }
    return Flow::Next;
  }

 private:
  using Node = Expression::Kind;

  // The template, each turn of a loop, a macro call and a captured block have one; `if` does not.
  struct Scope {
    size_t parent = 0;
    std::vector<std::pair<std::string_view, Value>> variables;
  };

  // An exception ends the whole rendering, so nothing has to close a scope on the way out.
  void open_scope(size_t parent) { scopes_.push_back({parent}); }
  void open_scope() { open_scope(scopes_.size() - 1); }
  void close_scope() { scopes_.pop_back(); }

  Value* find_in_scope(size_t scope, std::string_view name) {
    Budget::spend(1 + scopes_[scope].variables.size() / 8);
    for (auto& [known, value] : scopes_[scope].variables) {
      if (known == name) return &value;
    }
    return nullptr;
  }

  void bind(std::string_view name, Value value) {
    if (Value* known = find_in_scope(scopes_.size() - 1, name)) {
      *known = std::move(value);
    } else {
      scopes_.back().variables.emplace_back(name, std::move(value));
    }
  }

  Value look_up(const Value& name) {
    const std::string_view text = name.as_string();
    for (size_t scope = scopes_.size() - 1;; scope = scopes_[scope].parent) {
      if (const Value* value = find_in_scope(scope, text)) return *value;
      if (scope == 0) break;
    }
    if (const Value* value = globals_.find(text)) return *value;
    if (text == "namespace" || find_function(text) != nullptr) return Value::callable({std::string(text)});
    return Value::undefined(name);
  }

  void assign(const Expression& target, const Value& value) {
    if (target.kind == Node::Variable) return bind(target.value.as_string(), value);
    if (target.kind == Node::Attribute) return evaluate(target.operands[0]).as_namespace().set(target.value, value);
    const Value items = value.iterate();
    if (items.length() != target.operands.size()) {
      throw InputError("{} values are unpacked into {} names", items.length(), target.operands.size());
    }
    Budget::spend(items.length());
    for (size_t i = 0; i < items.length(); ++i) assign(target.operands[i], items.as_list()[i]);
  }

  Flow run_statement(const Statement& statement, MarkedText& out) {
    switch (statement.kind) {
      case Statement::Kind::Print:
      case Statement::Kind::Set:
        return run_print_or_set(statement, out);
      case Statement::Kind::If:
        for (size_t i = 0; i < statement.blocks.size(); ++i) {
          const bool is_else = i == statement.expressions.size();
          if (is_else || evaluate(statement.expressions[i]).is_true()) return run_block(statement.blocks[i], out);
        }
        return Flow::Next;
      case Statement::Kind::For:
        return run_for(statement, out);
      case Statement::Kind::Macro:
        assign(statement.expressions[0], Value::callable({.macro = &statement, .scope = scopes_.size() - 1}));
        return Flow::Next;
      case Statement::Kind::Break:
        return Flow::Break;
      case Statement::Kind::Continue:
        return Flow::Continue;
    }
    std::unreachable();
  }

  Flow run_in_scope(const Block& block, MarkedText& out) {
    open_scope();
    const Flow flow = run_block(block, out);
    close_scope();
    return flow;
  }

  Flow run_print_or_set(const Statement& statement, MarkedText& out) {
    if (!statement.blocks.empty()) {
      MarkedText text;
      if (const Flow flow = run_in_scope(statement.blocks[0], text); flow != Flow::Next) return flow;
      captured_ = Value::string(std::move(text));
    }
    const Value value = evaluate(statement.expressions.back());
    if (statement.kind == Statement::Kind::Set) {
      assign(statement.expressions[0], value);
    } else {
      print(out, value);
    }
    return Flow::Next;
  }

  Value loop_items(const Statement& statement) {
    Value items = evaluate(statement.expressions[1]).iterate();
    if (statement.expressions.size() == 2) return items;
    List kept;
    open_scope();
    for (const Value& item : items.as_list()) {
      assign(statement.expressions[0], item);
      if (evaluate(statement.expressions[2]).is_true()) kept.push_back(item);
    }
    close_scope();
    return Value::list(std::move(kept));
  }

  Flow run_for(const Statement& statement, MarkedText& out) {
    const auto loop = std::make_shared<Loop>(loop_items(statement));
    const Value loop_value = Value::loop(loop);
    const List& items = loop->items.as_list();
    bool finished_a_turn = false;
    Flow flow = Flow::Next;
    open_scope();
    for (size_t i = 0; i < items.size() && flow != Flow::Break; ++i) {
      loop->index = i;
      scopes_.back().variables.clear();
      bind("loop", loop_value);
      assign(statement.expressions[0], items[i]);
      flow = run_block(statement.blocks[0], out);
      finished_a_turn |= flow == Flow::Next;
    }
    close_scope();
    return finished_a_turn || statement.blocks.size() == 1 ? Flow::Next : run_in_scope(statement.blocks[1], out);
  }

  Value evaluate(const Expression& node) {
    const Descent descent(depth_, kMaxRunDepth);
    Budget::spend(1);
    switch (node.kind) {
      case Node::Constant:
        return node.value;
      case Node::Variable:
        return look_up(node.value);
      case Node::Captured:
        return captured_;
      case Node::List:
      case Node::Tuple:
      case Node::Dict:
        return evaluate_collection(node);
      default:
        return evaluate_on(evaluate(node.operands[0]), node);
    }
  }

  Value evaluate_collection(const Expression& node) {
    List items = evaluate_arguments(node.operands).positional;
    if (node.kind == Node::List) return Value::list(std::move(items));
    if (node.kind == Node::Tuple) return Value::list(std::move(items), Value::Kind::Tuple);
    Dict entries;
    for (size_t i = 0; i < items.size(); i += 2) entries.set(items[i], items[i + 1]);
    return Value::dict(std::move(entries));
  }

  // The rest of an expression, given its first operand.
  Value evaluate_on(const Value& first, const Expression& node) {
    const std::span<const Expression> rest = std::span(node.operands).subspan(1);
    switch (node.kind) {
      case Node::Attribute:
        return get_attribute(first, node.value);
      case Node::Item:
        return get_item(first, evaluate(rest[0]));
      case Node::Slice: {
        const List bounds = evaluate_arguments(rest).positional;
        return get_slice(first, bounds[0], bounds[1], bounds[2]);
      }
      case Node::Call:
        return call(first.as_callable(), evaluate_arguments(rest));
      case Node::Filter:
        return call_filter(node.value.as_string(), first, evaluate_arguments(rest));
      case Node::Test:
        return call_test(node.value.as_string(), first, evaluate_arguments(rest));
      case Node::Not:
        return Value::boolean(!first.is_true());
      case Node::And:
        return first.is_true() ? evaluate(rest[0]) : first;
      case Node::Or:
        return first.is_true() ? first : evaluate(rest[0]);
      case Node::Binary:
        return apply(node.op, first, evaluate(rest[0]));
      case Node::Comparison:
        return Value::boolean(holds(first, rest));
      case Node::Conditional:
        return evaluate(rest[first.is_true() ? 0 : 1]);
      default:  // a named argument or a link, which only wraps its operand
        return first;
    }
  }

  bool holds(Value left, std::span<const Expression> links) {
    for (const Expression& link : links) {
      Value right = evaluate(link.operands[0]);
      if (!apply(link.op, left, right).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments evaluate_arguments(std::span<const Expression> nodes) {
    Arguments arguments;
    for (const Expression& node : nodes) {
      if (node.kind == Node::Named) {
        arguments.named.set(node.value, evaluate(node));
      } else {
        arguments.positional.push_back(evaluate(node));
      }
    }
    return arguments;
  }

  Value call(const Callable& function, const Arguments& arguments) {
    if (function.macro != nullptr) return call_macro(function, arguments);
    if (function.self.is_defined()) return find_method(function.self, function.name)(function.self, arguments);
    if (function.name == "namespace") return Value::name_space(namespaces_.emplace_back(make_dict(arguments)));
    return find_function(function.name)({}, arguments);
  }

  Value call_macro(const Callable& function, const Arguments& arguments) {
    const Statement& macro = *function.macro;
    // A macro can outlive its scope by being stored in a namespace.
    open_scope(function.scope < scopes_.size() ? function.scope : 0);
    size_t used = 0;
    for (size_t i = 0; i + 1 < macro.expressions.size(); ++i) {
      const Expression& parameter = macro.expressions[i + 1];
      const std::string_view name = parameter.value.as_string();
      if (i < arguments.positional.size() || arguments.named.find(name) != nullptr) {
        bind(name, arguments.get(i, name));
        ++used;
      } else {
        bind(name, parameter.operands.empty() ? Value::undefined(parameter.value) : evaluate(parameter));
      }
    }
    if (used != arguments.positional.size() + arguments.named.entries().size()) {
      throw InputError("the macro '{}' is given an argument that it does not take",
                       macro.expressions[0].value.as_string());
    }
    const int calling_line = line_;
    MarkedText text;
    run_block(macro.blocks[0], text);
    close_scope();
    line_ = calling_line;
    return Value::string(std::move(text));
  }

  const Dict& globals_;
  int& line_;
  int depth_ = 0;
  std::deque<Dict> namespaces_;
  std::vector<Scope> scopes_;
  Value captured_;
};

}  // namespace

MarkedText run(const Block& program, const Dict& variables, int& line) {
  MarkedText out;
  Interpreter(variables, line).run_block(program, out);
  return out;
}

}  // namespace minke::jinja
