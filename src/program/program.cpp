#include "program/program.h"

namespace minke {

void visit_values(Op& op, const std::function<void(Value&)>& visit) {
  struct Visitor {
    void operator()(Value& value) const { visit(value); }
    void operator()(std::optional<Value>& value) const {
      if (value) visit(*value);
    }
    const std::function<void(Value&)>& visit;
  };
  std::visit([&](auto& typed) { typed.values([&](auto&... values) { (Visitor{visit}(values), ...); }); }, op);
}

}  // namespace minke
