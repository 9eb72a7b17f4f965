// What templates print is compared with Jinja2 in tests/e2e. These are the limits and marks, which Jinja2 lacks.

#include <random>

#include <gtest/gtest.h>

#include "text/jinja/template.h"
#include "text/support.h"

namespace minke::jinja {
namespace {

MarkedText render(std::string_view source) {
  const Template compiled(source);
  const Budget budget;
  Dict variables;
  variables.set("u", Value::string(" A\"B ", true));
  return compiled.render(variables, budget);
}

// Marked bytes become ^.
std::string marks_of(const std::string& expression) {
  const MarkedText text = render("{{ " + expression + " }}");
  std::string shown = text.bytes();
  for (size_t i = 0; i < shown.size(); ++i) {
    if (text.any_marked(i, i + 1)) shown[i] = '^';
  }
  return shown;
}

std::string repeat(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

std::string in_long_loop(const std::string& body) {
  return "{% set ns = namespace(x=[1], s='s') %}{% for i in range(100000) %}" + body + "{% endfor %}";
}

TEST(JinjaMarks, FollowTheTextThroughEveryOperation) {
  EXPECT_EQ(marks_of("'<' + u + '>' ~ u"), "<^^^^^>^^^^^");
  EXPECT_EQ(marks_of("('<' + u | trim + '>')[::-1][1:]"), "^^^<");
  EXPECT_EQ(marks_of("('X' + u) | lower"), "x^^^^^");
  EXPECT_EQ(marks_of("['<' + u] | tojson"), "[\"<^^^^^^\"]");
  EXPECT_EQ(marks_of("{u: 1}"), "{'^^^^^': 1}");
  EXPECT_EQ(marks_of("u.split('\"') | join('-')"), "^^-^^");
  EXPECT_EQ(marks_of("u.replace('A', 'new')"), "^new^^^");
  EXPECT_EQ(marks_of("'<%s>' % u ~ '<{}>'.format(u[1])"), "<^^^^^><^>");
  EXPECT_EQ(marks_of("u | tojson | from_json | list | first"), "^");
}

TEST(JinjaLimits, StopLongWork) {
  for (const char* body :
       {"{% for j in range(100000) %}{% endfor %}", "{% set ns.x = ns.x + ns.x %}",
        "{% set ns.x = [ns.x, ns.x] %}{% if ns.x == ns.x %}{% endif %}", "{{ [] * 10 ** 18 }}", "{{ '' * 10 ** 18 }}",
        "{% set ns.s = ns.s + ns.s %}", "{{ 'x' * 10000 }}", "{{ 'a' * 500000 + 'b' in 'a' * 1000000 }}"}) {
    EXPECT_THAT([&] { render(in_long_loop(body)); }, refuses_with("limit")) << body;
  }
}

TEST(JinjaLimits, StopLargeOutputWhateverTheBudget) {
  const Template compiled(in_long_loop("{{ '" + std::string(1000, 'x') + "' }}"));
  const Budget budget;
  Budget::allow_for_input(0, kMaxTextBytes);
  EXPECT_THAT([&] { compiled.render({}, budget); }, refuses_with("67108864 bytes"));
}

TEST(JinjaLimits, StopDeepNesting) {
  for (const char* level : {"(", "[", "not ", "-", "1 + ", "a.", "1 if 1 else "}) {
    EXPECT_THAT([&] { render("{{ " + repeat(level, 5000) + "a }}"); }, refuses_with("200 levels")) << level;
  }
  EXPECT_THAT([] { render("{% set " + repeat("(", 5000) + " %}"); }, refuses_with("200 levels"));
  EXPECT_THAT([] { render(repeat("{% if a %}", 5000)); }, refuses_with("200 levels"));
  EXPECT_THAT([] { render(in_long_loop("{% set ns.x = [ns.x] %}")); }, refuses_with("200 levels"));
  EXPECT_THAT([] { render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"); }, refuses_with("1000 levels"));
}

TEST(JinjaLimits, StopLargeNumbersAndSources) {
  EXPECT_THAT([] { render("{{ 9 ** 999999999999 }}"); }, refuses_with("too large"));
  EXPECT_THAT([] { render(std::string(Template::kMaxSourceBytes + 1, ' ')); }, refuses_with("1048576"));
}

TEST(JinjaLimits, LetAStringGrowInLinearTime) {
  EXPECT_EQ(render(in_long_loop("{% set ns.s = ns.s + 'ab' + 'c' %}") + "{{ ns.s | length }}").bytes(), "300001");
}

TEST(JinjaLimits, LetNamespacesReferToEachOther) {
  const std::string chain = in_long_loop("{% if i is odd %}{% set ns.x = namespace(next=ns.x, root=ns) %}{% endif %}");
  EXPECT_EQ(render(chain + "{{ ns.x.next.root.s }}").bytes(), "s");
}

// Under the sanitizers this is a search for memory errors.
TEST(Jinja, ADamagedTemplateRendersOrIsRefused) {
  const std::string whole =
      "{% macro f(a, b='\\u00e9') %}{{ a[1:-1] ~ b | upper }}{% endmacro %}{#- c -#}{% raw %}{{{% endraw %}\n"
      "{% for k, v in {'x': (1, 2.5e1)}.items() if v is not none %}{{ f(u.split('\"', 1)) }}{{ loop.cycle(1, 2) }}"
      "{% else %}{% set y | trim %} {% endset %}{% endfor %}{{ '%s' % -3 // 2 if 0 else [u] | map('int') | max }}";
  ASSERT_NO_THROW(render(whole));
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kRounds = 2000;
  for (int round = 0; round < kRounds; ++round) {
    std::string source = whole;
    const size_t place = random() % source.size();
    const size_t removed = round % 10 == 0 ? source.size() : random() % 4;
    const size_t copied = random() % whole.size();
    source.replace(place, removed, whole, copied, random() % 4);
    try {
      render(source);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kRounds);
}

}  // namespace
}  // namespace minke::jinja
