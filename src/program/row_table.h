#pragma once

#include <span>
#include <vector>

#include "program/program.h"

namespace minke {

// A step, spelt out row by row.
class RowTable {
 public:
  struct Row {
    const SequenceRun* run;
    int position;
    int token_row;  // its index among the token rows

    TokenId token() const { return run->tokens[position - run->position]; }
  };

  explicit RowTable(const StepLimits& limits);
  static size_t bytes(const StepLimits& limits) { return 2 * sizeof(Row) * limits.tokens; }

  // Does not allocate. Throws std::invalid_argument for a step that would reach outside what was bound.
  void fill(const Step& step, int vocabulary);

  std::span<const Row> operator[](Rows rows) const { return rows == Rows::Tokens ? tokens_ : outputs_; }

  // Calls body(first, end) for the rows of each sequence.
  static void for_each_run(std::span<const Row> rows, const auto& body) {
    for (int first = 0, end = 0; first < std::ssize(rows); first = end) {
      while (end < std::ssize(rows) && rows[end].run == rows[first].run) ++end;
      body(first, end);
    }
  }

 private:
  StepLimits limits_;
  std::vector<Row> tokens_;
  std::vector<Row> outputs_;
};

}  // namespace minke
