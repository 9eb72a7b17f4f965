#pragma once

#include <cstddef>

namespace minke::jinja {

inline constexpr size_t kMaxTextBytes = 64 << 20;  // of the output, and of any one string
inline constexpr int kMaxNesting = 200;            // of the template's syntax, and of any one value
inline constexpr int kMaxRunDepth = 1000;          // of statements and expressions under way, through macro calls

// The steps that one rendering may take. Reading or allocating eight bytes is a step too, so this bounds memory as well
// as time. It holds for its thread while it lives, which spares every operation on values a parameter.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // A larger input earns more steps, up to a ceiling.
  static void allow_for_input(size_t values, size_t bytes);

  // These throw an InputError when the budget runs out, and do nothing on a thread that has none.
  static void spend(size_t steps);
  static void spend_bytes(size_t bytes) { spend(1 + bytes / 8); }
  // For `added` bytes that are about to join a text of `size` bytes.
  static void spend_on_text(size_t size, size_t added);

 private:
  size_t allowed_ = 10'000'000;
  size_t spent_ = 0;
};

// Counts one level of recursion while it lives, and throws an InputError past the limit.
class Descent {
 public:
  Descent(int& depth, int limit);
  ~Descent() { --depth_; }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;

 private:
  int& depth_;
};

void check_nesting(int depth, int limit = kMaxNesting);

}  // namespace minke::jinja
