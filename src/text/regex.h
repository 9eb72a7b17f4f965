#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace minke {

// Both kinds take valid UTF-8, throw an InputError for a bad pattern, and may be shared between threads.

struct RegexMatch {
  size_t begin;
  size_t end;
};

// A pattern from a tokenizer file. It is read as Hugging Face's Oniguruma reads it, and compiled to machine code.
class SplitRegex {
 public:
  explicit SplitRegex(std::string_view pattern);

  std::optional<RegexMatch> find(std::string_view text, size_t from) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

// A pattern from a request, for text that is still growing. Every search has a budget of steps and memory.
class StopRegex {
 public:
  explicit StopRegex(std::string_view pattern);

  // Finds a match that is not empty. If there is none, moves `from` on to the first place where more text could make
  // one. Takes its steps out of `budget`, and throws an InputError when that runs out.
  std::optional<RegexMatch> find(std::string_view text, size_t& from, ptrdiff_t& budget) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace minke
