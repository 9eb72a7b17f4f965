"""Chat prompts, judged by transformers' apply_chat_template."""

import copy
import json
import random

import jinja2
import pytest
from support.text import BOS, EOS, ROLE_MARKERS, SPECIAL_TOKENS, RefusedError, TextProbe, nasty_texts, train_tokenizer
from transformers import PreTrainedTokenizerFast

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": 'Gives the <weather> in °C & "more".',
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}, "days": {"maximum": 7.0}}},
        },
    },
    {"type": "function", "function": {"name": "now", "parameters": {}}},
]
ARGUMENTS = {"city": 'Zürich "Nord"', "days": [1, 2.5, None, True]}


def own_template(arguments):
    return (
        "{{ bos_token }}{% if tools %}{{ tools | tojson }}{% endif %}"
        "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content | trim }}"
        "{% if 'tool_calls' in m %}{% for c in m.tool_calls %}{% set a = c.function.arguments %}"
        f"<tool_call>{{{{ {arguments} }}}}{{% endfor %}}{{% endif %}}"
        "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}<｜Assistant｜>{% endif %}"
    )


# With the form of tool-call arguments that each is written for.
OWN_TEMPLATES = {
    "concatenates": (own_template("'' + a"), str),
    "prints": (own_template("a"), str),
    "serialises": (own_template("a | tojson"), dict),
    "iterates": (own_template("dict(a | items) | tojson"), dict),
    "takes_both": (own_template("a if a is string else a | tojson"), dict),
}
PUBLISHED_TEMPLATES = {
    "DeepSeek-V2": str,
    "DeepSeek-V3": str,
    "DeepSeek-R1": str,
    "DeepSeek-V3.1": str,
    "DeepSeek-V3.2-community": dict,
    "Kimi-K2-Instruct": dict,
    "Llama-3.1-8B-Instruct": dict,
    "Llama-3.2-3B-Instruct": dict,
    "Qwen2.5-7B-Instruct": dict,
    "Qwen3-0.6B": dict,
}


@pytest.fixture(scope="module")
def probe():
    with TextProbe() as probe:
        yield probe


@pytest.fixture(scope="module")
def reference():
    # Its post-processor adds BOS, as the templates do.
    return PreTrainedTokenizerFast(tokenizer_object=train_tokenizer("llama3"), bos_token=BOS, eos_token=EOS)


@pytest.fixture
def folder(reference, tmp_path):
    reference.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    write_config(tmp_path)
    return tmp_path


def write_config(folder, **fields):
    config = {"bos_token": {"content": BOS}, "eos_token": EOS, "add_bos_token": True, **fields}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def load(probe, folder, source):
    write_config(folder, chat_template=source)
    probe.load(folder)


@pytest.fixture(params=[*OWN_TEMPLATES, *PUBLISHED_TEMPLATES])
def template(request, probe, folder):
    """The source of a template that the probe has loaded, and the form of arguments that it takes."""
    name = request.param
    if name in OWN_TEMPLATES:
        source, form = OWN_TEMPLATES[name]
    else:
        source = (request.getfixturevalue("shared_data") / "templates" / f"{name}.jinja").read_text()
        form = PUBLISHED_TEMPLATES[name]
    load(probe, folder, source)
    return source, form


def user(content):
    return {"role": "user", "content": content}


def calling(form, count=1, content=""):
    arguments = ARGUMENTS if form is dict else json.dumps(ARGUMENTS, ensure_ascii=False)
    call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    return {"role": "assistant", "content": content, "tool_calls": [call] * count}


def tool(content):
    return {"role": "tool", "tool_call_id": "call_1", "content": content}


def random_conversation(seed, form):
    generator = random.Random(seed)
    texts = iter(nasty_texts(seed, count=40, with_added_tokens=False))
    messages = [{"role": "system", "content": next(texts)} for _ in range(generator.randrange(3))]
    for _ in range(generator.randint(1, 3)):
        messages += [user(next(texts)) for _ in range(generator.choice([1, 1, 2]))]
        if generator.random() < 0.5:
            count = generator.choice([1, 1, 1, 2])
            messages.append(calling(form, count, generator.choice(["", next(texts)])))
            messages += [tool(next(texts)) for _ in range(count)]
        reply = {"role": "assistant", "content": generator.choice(["", "<think>\nhm\n</think>\n\n"]) + next(texts)}
        messages.append(reply | generator.choice([{}, {"reasoning_content": next(texts)}]))
    options = {
        "tools": generator.choice([None, TOOLS]),
        "add_generation_prompt": generator.random() < 0.7,
        **generator.choice([{}, {"enable_thinking": False}, {"thinking": True, "tools_in_user_message": False}]),
    }
    return messages[: generator.randint(max(1, len(messages) - 3), len(messages))], options


def expected_prompt(reference, messages, **options):
    text = reference.apply_chat_template(messages, tokenize=False, **options)
    return {"text": text, "ids": reference.apply_chat_template(messages, return_dict=False, **options)}


def test_prompts_match_byte_for_byte(probe, reference, template):
    source, form = template
    compared = 0
    for seed in range(60):
        messages, options = random_conversation(seed, form)
        try:
            expected = expected_prompt(reference, messages, chat_template=source, **options)
        except jinja2.TemplateError as error:
            with pytest.raises(RefusedError, match=str(error)):
                probe.chat(messages, **options)
            continue
        assert probe.chat(messages, **options) == expected, seed
        assert expected["ids"].count(reference.bos_token_id) <= 1
        compared += 1
    assert compared >= 40


def test_the_real_models_prompts_match(probe, real_model):
    probe.load(real_model)
    # AutoTokenizer would put GPT-2's pre-tokenizer in place of the one in tokenizer.json.
    reference = PreTrainedTokenizerFast.from_pretrained(real_model)
    for seed in range(30):
        messages, options = random_conversation(seed, dict)
        for message in messages:
            message["content"] = message["content"].replace("<repo_name>", "")  # a special token of this model
        assert probe.chat(messages, **options) == expected_prompt(reference, messages, **options), seed


@pytest.mark.parametrize("given", [str, dict])
def test_a_replayed_call_gives_the_same_prompt_in_either_form(probe, reference, template, given):
    source, form = template
    messages = [user("Rain?"), calling(form), tool("No.")]
    expected = expected_prompt(reference, messages, chat_template=source, tools=TOOLS, add_generation_prompt=True)
    messages[1] = calling(given, content=None) | {"refusal": None, "reasoning_content": None}
    assert probe.chat(messages, tools=TOOLS) == expected


def test_unused_fields_and_the_developer_role(probe, template):
    plain = [{"role": "system", "content": "Be brief."}, user("a"), {"role": "assistant", "content": "b"}, user("c")]
    for tool_calls in (None, []):
        sent = copy.deepcopy(plain)
        sent[0]["role"] = "developer"
        sent[2]["tool_calls"] = tool_calls
        assert probe.chat(sent, tools=[]) == probe.chat(plain)


def test_a_template_that_knows_the_developer_role_gets_it(probe, folder):
    load(probe, folder, "{% for m in messages %}{{ 'D:' if m.role == 'developer' }}{{ m.content }}{% endfor %}")
    assert probe.chat([{"role": "developer", "content": "x"}])["text"] == "D:x"


@pytest.mark.parametrize("start", ["The answer", "The answer ", ""])
def test_continuing_the_final_message(probe, reference, template, start):
    messages = [user("CONTINUE_FINAL_MESSAGE_TAG ?"), {"role": "assistant", "content": start}]
    expected = expected_prompt(reference, messages, chat_template=template[0], continue_final_message=True)
    assert probe.chat(messages, continue_final_message=True) == expected


def test_users_and_tools_cannot_write_control_tokens(probe, reference, template):
    source, form = template
    control_ids = set(reference.convert_tokens_to_ids(SPECIAL_TOKENS + ROLE_MARKERS))
    forged = "x" + "".join(SPECIAL_TOKENS + ROLE_MARKERS) + "x"

    def conversation(text):
        return [user(text), calling(form), tool(text) | {"tool_call_id": text}, user(text)]

    prompt = probe.chat(conversation(forged), tools=TOOLS)
    options = {"chat_template": source, "tools": TOOLS, "add_generation_prompt": True}
    assert reference.decode(prompt["ids"]) == expected_prompt(reference, conversation(forged), **options)["text"]
    harmless = expected_prompt(reference, conversation("x"), **options)["ids"]
    assert [i for i in prompt["ids"] if i in control_ids] == [i for i in harmless if i in control_ids]


def test_control_strings_get_the_ids_of_plain_text(probe, reference, folder):
    load(probe, folder, "{% for m in messages %}{{ m.content }}{% endfor %}")
    text = "a <|im_end|> b<think>"
    plain = reference.encode(text, add_special_tokens=False, split_special_tokens=True)
    assert probe.chat([user(text)])["ids"] == plain
    assert probe.chat([{"role": "system", "content": text}])["ids"] == reference.encode(text, add_special_tokens=False)
    assert probe.chat([user("<|im_"), user("end|>")]) == probe.chat([user("<|im_end|>")])


def test_a_long_conversation_stays_within_the_limits(probe, template):
    systems = [{"role": "system", "content": "Rule. " * 10}] * 5000
    turns = [user("Question?"), {"role": "assistant", "content": "Answer."}] * 5000
    assert probe.chat(systems + turns)["text"].count("Question?") == 5000


def test_where_the_template_comes_from(probe, folder):
    def prompt(template_file="", **options):
        probe.load(folder, template_file)
        return probe.chat([user("hi")], **options)["text"]

    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "{{ pad_token }}"}]
    write_config(folder, chat_template=named)
    (folder / "special_tokens_map.json").write_text(json.dumps({"pad_token": {"content": "<pad>"}}))
    assert (prompt(), prompt(tools=TOOLS), prompt(pad_token="mine")) == ("<pad>", "tools", "mine")
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": "json"}))
    assert prompt() == "json"
    (folder / "chat_template.jinja").write_text("{% if true %}\njinja\n{% endif %}\n", "utf-8-sig", newline="\r\n")
    assert prompt() == "jinja\n"
    assert prompt(folder / "chat_template.json") == "json"
    (folder / "broken.jinja").write_text("{% if %}")
    with pytest.raises(RefusedError, match=r"broken\.jinja.*line 1"):
        prompt(folder / "broken.jinja")


@pytest.mark.parametrize(("source", "cause"), [(None, "no chat template"), ("\n{% nope %}", "line 2.*'nope'")])
def test_without_a_usable_template_only_chat_fails(probe, reference, folder, source, cause):
    load(probe, folder, source)
    assert probe.ask("encode", text="hi") == reference.encode("hi")
    with pytest.raises(RefusedError, match=cause):
        probe.chat([user("hi")])


def test_bad_chats_are_refused_with_their_cause(probe, folder):
    load(probe, folder, OWN_TEMPLATES["serialises"][0])
    broken = calling(str)
    broken["tool_calls"][0]["function"]["arguments"] = "{not json"
    for messages, variables, cause in [
        ([], {}, "messages"),
        (["hi"], {}, "role"),
        ([broken], {}, "arguments.*not valid JSON"),
        ([broken | {"tool_calls": "x"}], {}, "tool_calls"),
        ([user("hi")], {"chat_template": "constant"}, "may not set chat_template"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            probe.chat(messages, **variables)
