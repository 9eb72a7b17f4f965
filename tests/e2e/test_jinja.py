"""The Jinja subset, judged by Jinja2 as transformers sets it up."""

import itertools
import random

import pytest
from support.text import RefusedError, TextProbe, nasty_texts
from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "s": " \u3000héllo, Wörld 😀\x1c\n",
    "quotes": ["it's", 'a "b"', "'\"", "\\\t\x00\x7f\xa0\u200b\U000e0001é"],
    "n": [3, 1, 2],
    "floats": [1.0, 0.1, -0.0, 1e15, 1e16, 1.5e-5, 0.0001, 1e100, 123456.789],
    "big": [2**64 - 1, -(2**63)],
    "d": {"b": 1, "A": [None, True, {}], "items": "é\n", "e": []},
    "wide": {f"k{i}": i for i in range(40)},
    "people": [{"name": "b", "age": 2, "pet": {"kind": "cat"}}, {"name": "A", "age": 1, "pet": {}}],
    "nothing": None,
}

EXPRESSIONS = r"""
s, quotes, n, floats, big, d, nothing, missing, (1,), (), true, False
1 + 2 * 3 - 4, 7 / 2, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 2 ** 10, 2 ** -1, 2 ** 3 ** 2, -2 ** 2, true + true
7.5 // 2, -7.5 % 2, 1_000, 1e3, 2.5E-3, 0.1 + 0.2, 4 / 2, +3, - -3
'a' ~ 1 ~ nothing ~ missing ~ n, 'ab' * 2, 2 * [1], 'a' * -1, n + [4], 'a' "b", 1 ~ 2 * 3
'\n\t\\\'\"\x41\u00e9\U0001F600\101\d', "}} %}", {'a': {'b': 1}}
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, 1 == true, 'a' < 'é', [1, 2] < [1, 3], n == [3, 1, 2], [1] == (1,), d == d, d != {}
missing == missing, missing == nothing, {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, {1: 'x', (1, 2): 'y'}[(1, 2)]
1 in n, 5 not in n, 'é' in s, 'b' in d, 1 in d, 'a' in missing, not 1 in n, not nothing is none
0 or 'x', 1 and 'y', '' and 1, missing or nothing, not [], 1 if n else 2, (1 if 0), 1 if 0 else 2 if 0 else 3
n[0], n[-1], n[5], n.0, s[2], s[-3], d.b, d['A'][1], d.nope, nothing.x, n.x, d['items'], wide.k39, wide.k40
n[1:], n[:-1], n[::-1], n[5:], n[-9:2], n[2:0:-1], n[:], s[2:7], s[::-2], s[7:2], s[-4:], (1, 2, 3)[1:]
d.items is callable, d.keys() | list, d.values() | list, d.items() | list, d.get('b'), d.get('z'), d.get('z', 5)
s.strip(), s.lstrip(), s.rstrip(), s.strip(' \u3000h\n'), 'ééaé'.lstrip('é'), s | trim, 'xax' | trim('x'), 5 | trim
s.split(), s.split(','), ' a  b c '.split(none, 1), ' a  b c '.rsplit(none, 1), 'a,b,,c'.rsplit(',', 2), ''.split(',')
'a,b,c'.split(',', maxsplit=1), 'a\r\nb\rc\n\nd\u2028'.splitlines(), 'a\r\nb'.splitlines(true), ''.split()
s.startswith(' '), s.endswith(('x', '\n')), s.find('W'), s.rfind('l'), s.find('z'), s.count('l'), 'ab'.count('')
'ab'.removeprefix('a'), 'ab'.removesuffix('a'), ' \n'.isspace(), ''.isspace(), n.index(2), n.count(3), '-'.join(quotes)
s.replace('l', 'LL'), s.replace('l', '', 1), 'aé'.replace('', '-'), s | replace('ö', 0), 'aaa' | replace('a', 'b', 2)
s.upper(), s.lower(), 'éA b'.capitalize(), "it's a-b".title(), "it's a-B (c" | title, 'ßÉ' | upper, 'Éa' | lower
'%s=%d%%' % ('a', 1), '%s' % n, '%s-%s' | format(1, 'b'), '{} {{}} {}'.format(1, 'a'), '{1}{0}{x}'.format(1, 2, x=3)
s | length, n | count, d | length, missing | length, s | list, d | list, missing | list, n | string, missing | string
d | tojson, quotes | tojson, floats | tojson, big | tojson, s | tojson(ensure_ascii=true), quotes | tojson(true)
d | tojson(indent=2), d | tojson(indent=0), n | tojson(indent='\t'), d | tojson(sort_keys=true, separators=(',', ':'))
{1: 2, none: (3,), 1.5: true} | tojson, '\b\f\x1f/<>&' | tojson, wide | tojson
missing | default('x'), nothing | default('x'), '' | d('x', true), missing | default, missing | default(none)
'3' | int, ' -4 ' | int, '2.7' | int, 'x' | int, 'x' | int(7), -2.7 | int, nothing | int, true | int
'1.5' | float, 2 | float, 'x' | float, -3 | abs, -1.5 | abs, 2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil')
n | first, n | last, [] | first, s | last, d | first, n | reverse | list, s | reverse, n | min, n | max, n | sum
n | sort, n | sort(reverse=true), ['b', 'A', 'a'] | sort, ['b', 'a', 'B'] | sort(case_sensitive=true), [] | max
people | sort(attribute='name'), people | sum(attribute='age'), people | max(attribute='age'), d | dictsort
{'a': 2, 'b': 1} | dictsort(by='value'), ['a', 'A', 'b', 1, 1] | unique | list, d | items | list, missing | items | list
n | join, n | join(', '), people | join('+', attribute='name'), quotes | map('upper') | list, n | map('string') | join
people | map(attribute='pet.kind', default='-') | list, [n] | map(attribute='0') | list, nothing | map('trim') | list
n | select('odd') | list, n | reject('gt', 1) | list, [0, 1, ''] | select | list, n | select('in', [1, 2]) | list
people | selectattr('age', '==', 1) | list, people | rejectattr('pet') | list, 'yes' if [] | select else 'no'
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> '), '<a href="x">&\'' | e | string ~ ''
3 is odd, 3 is even, 6 is divisibleby 3, 6 is divisibleby(4), 1 is in n, 1 is ne 2, 1 is sameas true, 'a1' is lower
range(3) | list, range(1, 10, 4) | list, range(3, 0, -1) | list, dict(a=1), dict(d, b=2), dict([(1, 2)])
strftime_now('%Y %% é') | length, strftime_now is defined, strftime_now('') == ''
""".strip().splitlines()

TEMPLATES = [
    "{% for x in n %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.length }}{{ loop.previtem }}{{ loop.nextitem }}{{ loop.cycle('a', 'b') }};{% endfor %}",
    "{% for x in n if x > 1 %}{{ x }}/{{ loop.length }}{% endfor %}{% for x in missing %}a{% else %}b{% endfor %}",
    "{% for a in n %}{% for b in n %}{% if b == 1 %}{% continue %}{% elif a == 1 %}{% break %}{% endif %}{{ a }}{{ b }}"
    "{% endfor %}{{ loop.index }};{% endfor %}",
    "{% for x in n %}{% break %}{% else %}broke{% endfor %}{% for x in n %}{% else %}no{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}",
    "{% for c in s %}[{{ c }}]{% endfor %}{% for k in d %}{{ k }}{% endfor %}{% for x in 1, 2 %}{{ x }}{% endfor %}",
    "{% set x = 1 %}{% for i in n %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% if n %}{% set x, y = 1, 2 %}{% endif %}{{ x }}{{ y }}{% set n = n[1:] %}{{ n }}",
    "{% set ns = namespace(a=0, b='') %}{% for i in n %}{% set ns.a = ns.a + i %}{% set ns.c = i %}{% endfor %}"
    "{{ ns.a }}{{ ns['c'] }}{{ ns.z }}{{ namespace({'q': 1}).q }}",
    # Strings that share a buffer must not see what is added to each other.
    "{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a }} {{ b }} {{ c }} {{ b + b }} {{ b + a }}",
    "{% set x %} a{{ 1 }}{% set inner = 1 %} {% endset %}[{{ x }}]{{ inner }}"
    "{% set y | trim | upper %} b {% endset %}{{ y }}",
    "{% filter upper | replace('A', '-') %}abc{% endfilter %}{% generation %}\n{{ n }}{% endgeneration %}\n!",
    "{% macro f(a, b=a + 1, c=none) %}{{ a }},{{ b }},{{ c }};{% endmacro %}"
    "{{ f(1) }}{{ f(1, c=5) }}{{ f(b=2) | length }}",
    "{% macro walk(x) %}{% if x is mapping %}({% for k in x %}{{ walk(x[k]) }}{% endfor %}){% else %}{{ x }}{% endif %}"
    "{% endmacro %}{{ walk(people[0]) }}",
    "{% macro f() %}{{ top }}{{ x }}{{ g() }}{% set top = 2 %}{% endmacro %}{% macro g() %}g{% endmacro %}"
    "{% set top = 1 %}{% for x in n %}{{ f() }}{% macro h() %}{{ x }}{% endmacro %}{{ h() }}{% endfor %}{{ top }}",
    "a {# note {{ #} b\n  {# line #}\nc {#- tight -#} d",
    "d{% raw %}\n {{ x }}{% if %}\n {% endraw %}\ne {%- raw -%} f {%- endraw %}",
    "a\r\n  {% if true %}\r\n b\r{{ 'c\r\nd' }}\r\n{% endif %}\r\ne\r\n",
    "two newlines\n\n",
    "{ {{ '{' }} } %} #} {",
    "{% if false %}{{ 1 | no_such_filter }}{% endif %}ok",
    "",
]

FAILURES = [
    ("\n\n{{ raise_exception('No ' ~ 1 ~ '!') }}", "line 3: No 1!"),
    ("{{ missing.x }}", "undefined 'missing'"),
    ("{{ 'a' + missing }}", "undefined 'missing'"),
    ("{{ 'a' + 1 }}", "a string cannot be combined with an integer"),
    ("{{ 'a' in nothing }}", "none"),
    ("{{ 1 < 'a' }}", "no order"),
    ("{{ 1 // 0 }}", "divided by zero"),
    ("{{ n[::0] }}", "step of zero"),
    ("{{ n.append(1) }}", "append"),
    ("{{ s.__class__.__mro__ }}", "__class__"),
    ("{{ missing | tojson }}", "JSON"),
    ("{{ s | items | list }}", "mapping"),
    ("{{ 1 | nope }}", "filter 'nope'"),
    ("{{ 1 is nope }}", "test 'nope'"),
    ("{{ range(100001) }}", "100000"),
    ("{% for x in nothing %}{% endfor %}", "loop over"),
    ("{% set a, b = n %}", "unpacked"),
    ("{% set d.b = 1 %}", "namespace"),
    ("{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}", "macro 'f'"),
    ("{% include 'other' %}", "'include'"),
    ("{% if x %}", "'endif' is missing"),
    ("a\n{% endfor %}", "line 2.*endfor"),
    ("{% break %}", "inside a loop"),
    ("{{ 1 + }}", "an expression is expected"),
    ("{{ 'a }}", "string is never closed"),
    ("{{ a ", "tag is never closed"),
    ("{# a", "comment is never closed"),
    ("{{ a ? b }}", r"'\?'"),
]


@pytest.fixture(scope="module")
def probe():
    with TextProbe() as probe:
        yield probe


def assert_renders_alike(probe, source, variables=VARIABLES):
    expected = _compile_jinja_template(source).render(**variables)
    assert probe.ask("jinja", source=source, variables=variables) == expected, source


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("expressions", EXPRESSIONS, ids=range(len(EXPRESSIONS)))
def test_expressions(probe, expressions):
    assert_renders_alike(probe, "{{ " + expressions + " }}")


@pytest.mark.parametrize("source", TEMPLATES, ids=range(len(TEMPLATES)))
def test_statements(probe, source):
    assert_renders_alike(probe, source)


def test_every_kind_of_value_against_every_test_of_kind(probe):
    values = "missing nothing true false 0 1.0 s n (1,) d range namespace() (n|select)"
    tests = "defined undefined none true false boolean integer float number string mapping sequence iterable callable"
    for value in values.split():
        assert_renders_alike(probe, "".join(f"{{{{ {value} is {test} }}}}" for test in tests.split()))


def test_white_space_control(probe):
    spaces = ["", " \t", "\n", "x \n  ", " \n\nx"]
    tags = ["{%$ set a = 1 $%}", "{#$ note $#}", "{{$ 1 $}}"]
    for tag, opening, closing in itertools.product(tags, ["", "-", "+"], ["", "-", "+"]):
        if closing == "+" and tag.endswith("}}"):
            continue
        signed = tag.replace("$", opening, 1).replace("$", closing)
        for before, between in itertools.product(spaces, spaces):
            assert_renders_alike(probe, before + signed + between + signed + before, {})


def test_strings_and_floats_print_as_in_python(probe):
    generator = random.Random(3)
    floats = [generator.choice([1, 25, generator.random()]) * 10.0**exponent for exponent in range(-30, 30)]
    source = (
        "{{ floats }}{% for s in texts %}"
        "{{ [s, s | trim, s | length, s[1:-1:3], s.split(), s.splitlines()] }}{{ s | tojson }}{{ s | tojson(true) }}"
        "{% endfor %}"
    )
    assert_renders_alike(probe, source, {"floats": floats, "texts": nasty_texts(seed=3, count=200)})


@pytest.mark.parametrize(("source", "cause"), FAILURES)
def test_what_fails_in_jinja_fails_with_its_cause(probe, source, cause):
    with pytest.raises(Exception):  # noqa: B017, PT011 - Jinja lets Python's own errors through
        _compile_jinja_template(source).render(**VARIABLES)
    with pytest.raises(RefusedError, match=cause):
        probe.ask("jinja", source=source, variables=VARIABLES)
