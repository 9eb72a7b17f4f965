"""A GGUF file's own tokenizer and template, judged by the tokenizer.json that they were converted from."""

import json

import pytest
from support.gguf_files import tokenizer_keys, write_gguf
from support.text import BOS, EOS, RefusedError, TextProbe, nasty_texts, train_tokenizer
from tokenizers import Tokenizer

PIPELINES = {"deepseek-llm": "deepseek_v2", "deepseek-v3": "deepseek_v3", "qwen2": "qwen", "llama-bpe": "llama3"}
IDS = {"tokenizer.ggml.bos_token_id": 0, "tokenizer.ggml.eos_token_id": 1}


@pytest.fixture
def probe():
    with TextProbe() as probe:
        yield probe


@pytest.fixture(scope="module")
def keys():
    return tokenizer_keys(json.loads(train_tokenizer("qwen").to_str()), "qwen2") | IDS


def load(probe, folder, keys, **options):
    return probe.load(write_gguf(folder / "text.gguf", "llama", keys), **options)


def texts_for(pre):
    # GGUF has no place for an added token's options, which the ones in square brackets have.
    texts = [text for text in nasty_texts(seed=1, count=1200) if "[" not in text]
    if pre != "deepseek-llm":
        return texts
    # The reference has a short list of letters where the real tokenizer has a long one.
    return ["".join(c for c in text if c.upper() == c.lower() or c.isascii() or c in "éпривет") for text in texts]


@pytest.mark.parametrize("pre", [*PIPELINES, "smollm"])
def test_encoding_and_decoding_match(request, probe, tmp_path, pre):
    if pre == "smollm":
        reference = Tokenizer.from_file(str(request.getfixturevalue("real_model") / "tokenizer.json"))
    else:
        reference = train_tokenizer(PIPELINES[pre])
    load(probe, tmp_path, tokenizer_keys(json.loads(reference.to_str()), pre) | IDS)
    for text in texts_for(pre):
        ids = reference.encode(text).ids
        assert probe.ask("encode", text=text) == ids, ascii(text)
        assert probe.ask("decode", ids=ids, skip=True) == reference.decode(ids), ascii(text)


def test_special_tokens_and_templates(probe, keys, tmp_path):
    more = {
        "tokenizer.ggml.add_bos_token": True,
        "tokenizer.chat_template": "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
        "tokenizer.chat_template.tool_use": "tools",
    }
    # Besides EOS: <|im_end|> and <|eot_id|>.
    assert load(probe, tmp_path, keys | more)["ends"] == [1, 3, 4]
    assert probe.ask("encode", text=EOS) == [0, 1]
    prompt = probe.chat([{"role": "user", "content": EOS}])
    assert prompt["text"] == BOS + EOS + EOS
    assert [token for token in prompt["ids"] if token < 2] == [0, 1]
    assert probe.chat([{"role": "user", "content": ""}], tools=[{}])["text"] == "tools"

    (tmp_path / "mine.jinja").write_text("{{ eos_token }}")
    load(probe, tmp_path, keys | more, template_file=tmp_path / "mine.jinja")
    assert probe.chat([{"role": "user", "content": ""}], tools=[{}])["text"] == EOS


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("model", "llama", "is 'llama', and minke knows only gpt2"),
        ("pre", "tekken", "is 'tekken', and minke knows .*qwen2"),
        ("pre", None, "is 'default'"),
        ("token_type", [1, 1], "and 2 token types"),
        ("merges", None, "no value for tokenizer.ggml.merges"),
        ("merges", [1], "must be a list of strings"),
        ("merges", ["a"], "the merge 'a'"),
        ("merges", ["nowhere a"], "nowhere"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(probe, keys, tmp_path, key, value, cause):
    with pytest.raises(RefusedError, match=rf"text\.gguf .*{cause}"):
        load(probe, tmp_path, keys | {f"tokenizer.ggml.{key}": value})
