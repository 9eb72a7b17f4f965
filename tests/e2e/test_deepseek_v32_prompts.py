"""DeepSeek-V3.2's built-in prompt format. The expected prompts follow DeepSeek's encoding_dsv32.py."""

import hashlib
import json

import pytest
from support.text import BOS, EOS, RefusedError, TextProbe, train_tokenizer

TOOLS = [{"type": "function", "function": {"name": name, "description": "<°C>"}} for name in ("weather", "now")]
SCHEMAS = (
    '<functions>\n{"name": "weather", "description": "<°C>"}\n{"name": "now", "description": "<°C>"}\n</functions>\n'
)
CALLS = [
    {"type": "function", "function": {"name": "weather", "arguments": '{"city": "\\"Zürich\\"", "days": [1, null]}'}},
    {"type": "function", "function": {"name": "now", "arguments": ""}},
]
WRITTEN_CALLS = """

<｜DSML｜function_calls>
<｜DSML｜invoke name="weather">
<｜DSML｜parameter name="city" string="true">"Zürich"</｜DSML｜parameter>
<｜DSML｜parameter name="days" string="false">[1, null]</｜DSML｜parameter>
</｜DSML｜invoke>
<｜DSML｜invoke name="now">

</｜DSML｜invoke>
</｜DSML｜function_calls>"""
RESULTS = "\n\n<function_results>\n<result>dry</result>\n<result>noon</result>\n</function_results>\n\n"
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello", "reasoning_content": "old"},
    {"role": "user", "content": "Rain?"},
    {"role": "assistant", "content": None, "reasoning_content": "new", "tool_calls": CALLS},
    {"role": "tool", "content": "dry"},
    {"role": "tool", "content": "noon"},
]
START = f"{BOS}Be brief.<｜User｜>Hi<｜Assistant｜></think>Hello{EOS}<｜User｜>Rain?<｜Assistant｜>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deepseek_v32")
    train_tokenizer("deepseek_v3").save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture
def probe(folder):
    with TextProbe() as probe:
        probe.load(folder, model_type="deepseek_v32")
        yield probe


def test_without_thinking(probe):
    assert probe.chat(CONVERSATION)["text"] == f"{START}</think>{WRITTEN_CALLS}{EOS}{RESULTS}</think>"


@pytest.mark.parametrize("variable", ["thinking", "enable_thinking"])
def test_only_the_last_turn_keeps_its_reasoning(probe, variable):
    assert probe.chat(CONVERSATION[:4], **{variable: True})["text"] == f"{START}<think>"
    expected = f"{START}<think>new</think>{WRITTEN_CALLS}{EOS}{RESULTS}<think>"
    assert probe.chat(CONVERSATION, **{variable: True})["text"] == expected


@pytest.mark.parametrize("system", ["", "Be brief."])
def test_tools_follow_the_system_text(probe, system):
    text = probe.chat(CONVERSATION[0 if system else 1 : 2], tools=TOOLS)["text"]
    before, after = f"{BOS}{system}\n\n", f"{SCHEMAS}<｜User｜>Hi<｜Assistant｜></think>"
    assert text.startswith(before)
    assert text.endswith(after)
    # Of DeepSeek's own wording.
    assert hashlib.sha256(text[len(before) : -len(after)].encode()).hexdigest()[:16] == "3df0c26ebd288ba6"


def test_unfinished_conversations(probe):
    assert probe.chat(CONVERSATION[1:2], add_generation_prompt=False)["text"] == f"{BOS}<｜User｜>Hi"
    assert probe.chat(CONVERSATION[1:3], continue_final_message=True)["text"].endswith("</think>Hello")
    with pytest.raises(RefusedError, match="must follow an assistant message"):
        probe.chat(CONVERSATION[:3] + CONVERSATION[5:])


def test_a_user_cannot_end_the_turn(probe):
    assert 1 not in probe.chat([{"role": "user", "content": EOS}])["ids"]


def test_it_is_only_for_this_model_and_yields_to_a_published_template(probe, folder, tmp_path):
    probe.load(folder, model_type="deepseek_v3")
    with pytest.raises(RefusedError, match="no chat template"):
        probe.chat(CONVERSATION)
    (tmp_path / "tokenizer.json").symlink_to(folder / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": "own"}))
    probe.load(tmp_path, model_type="deepseek_v32")
    assert probe.chat(CONVERSATION)["text"] == "own"
