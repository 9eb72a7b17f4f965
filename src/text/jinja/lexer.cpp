#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "text/jinja/strings.h"
#include "text/unicode.h"

namespace minke::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Every line ending becomes \n, inside strings too, and one at the very end is dropped.
std::string normalize_newlines(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(normalize_newlines(source)), rest_(source_), line_(line) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      size_t open = 0;
      while (open < rest_.size() && !opens_tag(rest_.substr(open))) ++open;
      lex_text(open);
      if (rest_.empty()) break;
      if (const std::optional<size_t> size = bare_tag_size(rest_, "raw")) {
        lex_raw(*size);
      } else if (rest_.starts_with("{#")) {
        skip_comment();
      } else {
        lex_tag();
      }
    }
    emit(Token::Kind::End, "");
    return std::move(tokens_);
  }

 private:
  static bool opens_tag(std::string_view text) {
    return text.starts_with("{{") || text.starts_with("{%") || text.starts_with("{#");
  }

  // The + or - that may follow an opening delimiter, or else a space.
  static char opening_sign(std::string_view tag) {
    return tag.size() > 2 && (tag[2] == '-' || tag[2] == '+') ? tag[2] : ' ';
  }

  static size_t opening_size(std::string_view tag) { return opening_sign(tag) == ' ' ? 2 : 3; }

  // If `text` begins with a tag that holds only `name`, its size up to the closing delimiter.
  static std::optional<size_t> bare_tag_size(std::string_view text, std::string_view name) {
    if (!text.starts_with("{%")) return std::nullopt;
    std::string_view inside = strip_spaces(text.substr(opening_size(text)), Side::Left);
    if (!inside.starts_with(name)) return std::nullopt;
    inside = strip_spaces(inside.substr(name.size()), Side::Left);
    if (!inside.starts_with("%}") && !inside.starts_with("-%}") && !inside.starts_with("+%}")) return std::nullopt;
    return text.size() - inside.size();
  }

  char peek(size_t offset = 0) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_spaces() { take(rest_.size() - strip_spaces(rest_, Side::Left).size()); }

  void emit(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  // The text before a tag, less the white space that the tag removes.
  void lex_text(size_t size) {
    const bool at_line_start = rest_.data() == source_.data() || rest_.data()[-1] == '\n';
    std::string_view text = take(size);
    if (opening_sign(rest_) == '-') {
      text = strip_spaces(text, Side::Right);
    } else if (!rest_.empty() && opening_sign(rest_) != '+' && !rest_.starts_with("{{")) {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || at_line_start) && strip_spaces(text.substr(last_line), Side::Left).empty()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) emit(Token::Kind::Text, text);
  }

  // Takes the closing delimiter if it is next, and the white space that it removes.
  bool take_closing(std::string_view delimiter, bool trims_newline) {
    const char sign = peek() == '-' || (peek() == '+' && delimiter != "}}") ? peek() : ' ';
    const size_t sign_size = sign == ' ' ? 0 : 1;
    if (!rest_.substr(sign_size).starts_with(delimiter)) return false;
    take(sign_size + delimiter.size());
    if (sign == '-') skip_spaces();
    if (sign == ' ' && trims_newline && peek() == '\n') take(1);
    return true;
  }

  void skip_comment() {
    take(opening_size(rest_));
    if (!rest_.contains("#}")) throw InputError("a comment is never closed");
    while (!take_closing("#}", true)) take(1);
  }

  void lex_raw(size_t tag_size) {
    take(tag_size);
    take_closing("%}", false);
    for (size_t end = 0; end < rest_.size(); ++end) {
      if (const std::optional<size_t> size = bare_tag_size(rest_.substr(end), "endraw")) {
        lex_text(end);
        take(*size);
        take_closing("%}", true);
        return;
      }
    }
    throw InputError("a raw block is never closed");
  }

  void lex_tag() {
    const bool prints = rest_.starts_with("{{");
    take(opening_size(rest_));
    emit(prints ? Token::Kind::PrintBegin : Token::Kind::TagBegin, "");
    int open_braces = 0;
    for (skip_spaces(); open_braces > 0 || !take_closing(prints ? "}}" : "%}", !prints); skip_spaces()) {
      if (rest_.empty()) throw InputError("a tag is never closed");
      open_braces += peek() == '{' ? 1 : peek() == '}' ? -1 : 0;
      if (is_digit(peek())) {
        lex_number();
      } else if (is_name_character(peek())) {
        emit(Token::Kind::Name, take(std::ranges::find_if_not(rest_, is_name_character) - rest_.begin()));
      } else if (peek() == '"' || peek() == '\'') {
        lex_string();
      } else {
        lex_symbol();
      }
    }
    emit(prints ? Token::Kind::PrintEnd : Token::Kind::TagEnd, prints ? "}}" : "%}");
  }

  void lex_number() {
    const auto skip_digits = [&](size_t end) {
      while (is_digit(peek(end)) || (peek(end) == '_' && is_digit(peek(end + 1)))) ++end;
      return end;
    };
    const size_t whole = skip_digits(0);
    size_t end = whole;
    if (rest_.data()[-1] != '.') {  // `a.0.1` is two lookups
      if (peek(end) == '.' && is_digit(peek(end + 1))) end = skip_digits(end + 1);
      const size_t exponent = end + (peek(end + 1) == '+' || peek(end + 1) == '-' ? 2 : 1);
      if ((peek(end) == 'e' || peek(end) == 'E') && is_digit(peek(exponent))) end = skip_digits(exponent);
    }
    emit(end == whole ? Token::Kind::Integer : Token::Kind::Float, take(end));
    std::erase(tokens_.back().text, '_');
  }

  void lex_string() {
    const char quote = take(1).front();
    std::string text;
    while (peek() != quote) {
      if (rest_.empty()) throw InputError("a string is never closed");
      const char next = take(1).front();
      if (next == '\\') {
        take_escape(text);
      } else {
        text += next;
      }
    }
    take(1);
    emit(Token::Kind::String, text);
  }

  // Python's escapes. An unknown one keeps its backslash.
  void take_escape(std::string& text) {
    const char letter = peek();
    if (const size_t place = std::string_view("ntr\\'\"abfv").find(letter); place != std::string_view::npos) {
      text += "\n\t\r\\'\"\a\b\f\v"[place];
      take(1);
    } else if (letter == '\n') {
      take(1);
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      take(1);
      const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      if (take_code(text, digits, 16) != digits) throw InputError("a string has a broken \\{} escape", letter);
    } else if (take_code(text, 3, 8) == 0) {
      text += '\\';
    }
  }

  size_t take_code(std::string& text, size_t most_digits, int base) {
    const std::string_view digits = rest_.substr(0, most_digits);
    uint32_t code = 0;
    const size_t size = std::from_chars(digits.begin(), digits.end(), code, base).ptr - digits.begin();
    if (size == 0 || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return 0;
    append_utf8(text, code);
    return take(size).size();
  }

  void lex_symbol() {
    for (const std::string_view symbol : {"**", "//", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return emit(Token::Kind::Symbol, take(2));
    }
    if (!std::string_view("+-*/%~<>=.,:|()[]{}").contains(peek())) {
      throw InputError("'{}' is not expected", rest_.substr(0, first_char(rest_).size));
    }
    emit(Token::Kind::Symbol, take(1));
  }

  std::string source_;
  std::string_view rest_;
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source, int& line) {
  if (!is_utf8(source)) throw InputError("it is not UTF-8 text");
  return Lexer(source, line).run();
}

}  // namespace minke::jinja
