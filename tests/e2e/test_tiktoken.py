"""Kimi's tiktoken vocabulary, judged by the tiktoken package."""

import base64
import json
import random

import pytest
import tiktoken
from support.text import RefusedError, TextProbe, nasty_texts

UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LEAD, ENDING = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = (
    rf"[\p{{Han}}]+|{LEAD}{UPPER}*{LOWER}+{ENDING}|{LEAD}{UPPER}+{LOWER}*{ENDING}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
NAMED = {"[BOS]": True, "[EOS]": True, "<|im_end|>": True, "<think>": False}  # and whether each is special


@pytest.fixture
def probe():
    with TextProbe() as probe:
        yield probe


@pytest.fixture(scope="module")
def ranks():
    """Pieces of text in any order, so that many have several ways to be merged, and some have none."""
    generator = random.Random(0)
    corpus = "".join(nasty_texts(seed=0, count=500, with_added_tokens=False)).encode()
    starts = [generator.randrange(len(corpus)) for _ in range(30000)]
    pieces = [corpus[start : start + generator.randint(2, 7)] for start in starts]
    return {token: rank for rank, token in enumerate(dict.fromkeys([bytes([byte]) for byte in range(256)] + pieces))}


def write(folder, ranks, edit=str, **config):
    lines = "".join(f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in ranks.items())
    (folder / "tiktoken.model").write_bytes(edit(lines).encode())
    added = {len(ranks) + i: {"content": text, "special": special} for i, (text, special) in enumerate(NAMED.items())}
    fields = {"tokenizer_class": "TikTokenTokenizer", "bos_token": "[BOS]", "eos_token": "[EOS]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(fields | {"added_tokens_decoder": added} | config))
    return folder


@pytest.mark.parametrize("edit", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n")], ids=["unix", "windows"])
def test_encoding_and_decoding_match(probe, ranks, tmp_path, edit):
    names = [*NAMED, *(f"<|reserved_token_{len(ranks) + i}|>" for i in range(len(NAMED), 256))]
    special = {name: len(ranks) + i for i, name in enumerate(names)}
    reference = tiktoken.Encoding("kimi", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens=special)
    assert probe.load(write(tmp_path, ranks, edit)) == {"size": reference.n_vocab, "ends": [special["[EOS]"]]}
    for text in [*nasty_texts(seed=1, count=1000), "[BOS]HTMLParser's 你好。。世界、〆々 " + names[-1]]:
        ids = reference.encode(text, allowed_special="all")
        assert probe.ask("encode", text=text) == ids, ascii(text)
        assert probe.ask("decode", ids=ids, skip=False) == text
    assert probe.ask("decode", ids=list(special.values()), skip=True) == "<think>"


@pytest.mark.parametrize(
    ("edit", "config", "cause"),
    [
        (lambda _: "version https://git-lfs.github.com/spec/v1\n", {}, "Line 1 of"),
        (lambda text: text.replace(" 7\n", " 8\n"), {}, "Line 8 of"),
        (lambda text: text[: text.index(" 300\n") + 5], {}, "has 301 tokens"),
        (lambda _: "", {}, "no vocabulary"),
        (str, {"tokenizer_class": "OtherTokenizer"}, "OtherTokenizer"),
    ],
)
def test_a_bad_file_is_refused(probe, ranks, tmp_path, edit, config, cause):
    with pytest.raises(RefusedError, match=cause):
        probe.load(write(tmp_path, ranks, edit, **config))
