#pragma once

#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace minke::jinja {

struct Expression {
  // What `value` and `operands` hold.
  enum class Kind {
    Constant,     // the constant
    Variable,     // its name
    List,         // nothing; the items
    Tuple,        // nothing; the items
    Dict,         // nothing; keys and values in turn
    Attribute,    // its name; the object
    Item,         // nothing; the object and the key
    Slice,        // nothing; the object, start, stop and step
    Call,         // nothing; the function, then the arguments
    Filter,       // its name; what is filtered, then the arguments
    Test,         // its name; what is tested, then the arguments
    Named,        // the name of an argument or parameter; its value or default, if it has one
    Captured,     // stands for the text of the enclosing block
    Not,          // nothing; the operand
    And,          // nothing; left and right
    Or,           // nothing; left and right
    Binary,       // nothing; left and right, joined by `op`
    Comparison,   // nothing; the first operand, then links: `a < b < c` has two
    Link,         // nothing; what `op` compares the operand before it with
    Conditional,  // nothing; the condition and the two results
  };

  Kind kind = Kind::Constant;
  Value value;
  std::vector<Expression> operands;
  Operator op = Operator::Add;
  int height = 0;
};

using Block = std::vector<Statement>;

struct Statement {
  // What `expressions` and `blocks` hold.
  enum class Kind {
    Print,  // what is printed; the block that it captures, if any
    Set,    // the target and its value; the block that it captures, if any
    If,     // the conditions; a block for each, and one for `else`, if any
    For,    // the target, the items and the condition, if any; the body, and the block for `else`, if any
    Macro,  // its name as a variable, then the parameters; the body
    Break,
    Continue,
  };

  Kind kind;
  int line;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

}  // namespace minke::jinja
