#include "text/regex.h"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"

namespace minke {
namespace {

template <class T>
using PcreHandle = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre_message(int error) {
  std::array<char, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

std::shared_ptr<pcre2_code> compile_regex(std::string_view pattern, uint32_t options, std::string_view what) {
  const PcreHandle<pcre2_compile_context> context(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
  pcre2_set_compile_extra_options(context.get(), PCRE2_EXTRA_ALT_BSUX);  // \uXXXX and \u{X}
  options |= PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  size_t offset = 0;
  pcre2_code* code = pcre2_compile(code_units(pattern), pattern.size(), options, &error, &offset, context.get());
  if (code == nullptr) throw InputError("{} is not a valid regex: {}.", what, pcre_message(error));
  return {code, pcre2_code_free};
}

// PCRE2's \s takes in U+180E, which Oniguruma's does not, and \x{X} must be spelt \u{X} where \uXXXX is allowed.
// Its \p{Han} also takes in the punctuation that Han shares with other scripts.
std::string from_oniguruma(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view next = pattern.substr(0, pattern.starts_with("\\p{Han}") ? 7
                                                    : pattern.front() == '\\'       ? 2
                                                                                    : 1);
    if (next == "\\p{Han}") {
      result += "\\p{Script=Han}";
    } else if (next == "\\s") {
      result += "\\p{White_Space}";
    } else if (next == "\\S") {
      result += "\\P{White_Space}";
    } else {
      result += pattern.starts_with("\\x{") ? "\\u" : next;
    }
    pattern.remove_prefix(next.size());
  }
  return result;
}

struct MatchScratch {
  PcreHandle<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  PcreHandle<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};

  // PCRE2's result: negative unless there is a match.
  int run(const pcre2_code* code, std::string_view text, size_t from, uint32_t options) const {
    return pcre2_match(code, code_units(text), text.size(), from, options | PCRE2_NO_UTF_CHECK, data.get(),
                       context.get());
  }

  RegexMatch match() const {
    const size_t* offsets = pcre2_get_ovector_pointer(data.get());
    return {offsets[0], offsets[1]};
  }
};

struct SplitScratch : MatchScratch {
  // Only a repeated group uses the stack, and only the pages that it touches become resident.
  PcreHandle<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, 64 << 20, nullptr), pcre2_jit_stack_free};

  SplitScratch() {
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    pcre2_set_match_limit(context.get(), UINT32_MAX);
  }
};

// PCRE2's match limit starts afresh at each place in the text and does not see the length of a repeat, so steps are
// counted by a callout before each item of the pattern.
struct StepMeter {
  ptrdiff_t* budget;
  ptrdiff_t position;

  static int charge(pcre2_callout_block* step, void* self) {
    auto& meter = *static_cast<StepMeter*>(self);
    const auto position = static_cast<ptrdiff_t>(step->current_position);
    *meter.budget -= 1 + std::abs(position - meter.position);
    meter.position = position;
    return *meter.budget < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
  }
};

}  // namespace

SplitRegex::SplitRegex(std::string_view pattern)
    : code_(compile_regex(from_oniguruma(pattern), PCRE2_MULTILINE | PCRE2_ALT_EXTENDED_CLASS,
                          "A split pattern of the tokenizer")) {
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::optional<RegexMatch> SplitRegex::find(std::string_view text, size_t from) const {
  thread_local const SplitScratch scratch;
  const int result = scratch.run(code_.get(), text, from, 0);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) throw InputError("The tokenizer's split pattern fails on this text: {}.", pcre_message(result));
  return scratch.match();
}

StopRegex::StopRegex(std::string_view pattern) : code_(compile_regex(pattern, PCRE2_AUTO_CALLOUT, "stop_regex")) {}

std::optional<RegexMatch> StopRegex::find(std::string_view text, size_t& from, ptrdiff_t& budget) const {
  constexpr uint32_t kHeapKibibytes = 16 << 10;
  const MatchScratch scratch;
  StepMeter meter{&budget, static_cast<ptrdiff_t>(from)};
  pcre2_set_callout(scratch.context.get(), StepMeter::charge, &meter);
  pcre2_set_heap_limit(scratch.context.get(), kHeapKibibytes);

  const int result = scratch.run(code_.get(), text, from, PCRE2_PARTIAL_SOFT | PCRE2_NOTEMPTY);
  if (result >= 0) return scratch.match();
  if (result != PCRE2_ERROR_PARTIAL && result != PCRE2_ERROR_NOMATCH) {
    throw InputError("stop_regex backtracks too much on this output: {}.", pcre_message(result));
  }
  from = result == PCRE2_ERROR_PARTIAL ? scratch.match().begin : text.size();
  return std::nullopt;
}

}  // namespace minke
