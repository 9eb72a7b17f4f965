"""The tokenizer, judged by Hugging Face `tokenizers`."""

import functools
import json
import random
import time

import pytest
from support.text import BOS, PRE_TOKENIZERS, RefusedError, TextProbe, nasty_texts, train_tokenizer
from tokenizers import Tokenizer

trained = functools.cache(train_tokenizer)


@pytest.fixture
def probe():
    with TextProbe() as probe:
        yield probe


@pytest.fixture(params=[*PRE_TOKENIZERS, "real"])
def reference(request, probe, tmp_path):
    """A tokenizer that the probe has loaded too."""
    if request.param == "real":
        folder = request.getfixturevalue("real_model")
        probe.load(folder)
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    trained(request.param).save(str(tmp_path / "tokenizer.json"))
    probe.load(tmp_path)
    return trained(request.param)


@pytest.fixture
def file():
    return json.loads(trained("qwen").to_str())


def load(probe, folder, file, **config):
    (folder / "tokenizer.json").write_text(json.dumps(file))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return probe.load(folder)


def assert_encodes_as(probe, reference, count=50):
    for text in nasty_texts(seed=1, count=count):
        assert probe.ask("encode", text=text) == reference.encode(text).ids, ascii(text)


def test_encoding_matches(probe, reference):
    assert_encodes_as(probe, reference, count=1000)
    bare = reference.encode("hi", add_special_tokens=False).ids
    assert probe.ask("encode", text="hi", add_special_tokens=False) == bare


def test_decoding_matches_even_for_stray_bytes_and_unused_ids(probe, reference):
    generator = random.Random(2)
    size = reference.get_vocab_size()
    for text in nasty_texts(seed=2, count=200):
        ids = reference.encode(text).ids
        for _ in range(generator.randrange(6)):
            stray = generator.choice([generator.randrange(270), generator.randrange(size), size + 5])
            ids.insert(generator.randint(0, len(ids)), stray)
        for skip in (False, True):
            assert probe.ask("decode", ids=ids, skip=skip) == reference.decode(ids, skip_special_tokens=skip), ids


def test_huge_runs_of_one_character_take_under_a_second(probe, reference):
    for unit in ["Z", " ", "\n", "7", "好", " \n", "\u0301\u0323"]:
        text = "a" + unit * (131_072 // len(unit)) + "1"
        start = time.monotonic()
        ids = probe.ask("encode", text=text)
        assert time.monotonic() - start < 1, ascii(unit)
        assert probe.ask("decode", ids=ids[-3:], skip=True).endswith("1")
        # The reference is quadratic on some of these, so it judges a shorter run.
        assert probe.ask("encode", text=text[-4000:]) == reference.encode(text[-4000:]).ids, ascii(unit)


def test_published_ids(probe, real_model):
    assert probe.load(real_model) == {"size": 49152, "ends": [2]}
    assert probe.ask("encode", text="Hello world! 123") == [19556, 905, 17, 216, 33, 34, 35]


def test_merges_as_strings_before_the_vocabulary_in_a_file_saved_on_windows(probe, file, tmp_path):
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    text = json.dumps(file, sort_keys=True, indent=1, ensure_ascii=False)
    (tmp_path / "tokenizer.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    probe.load(tmp_path)
    assert_encodes_as(probe, trained("qwen"))


@pytest.mark.parametrize("unknown", [None, "<|user|>"])
def test_a_byte_without_a_token(probe, file, tmp_path, unknown):
    model = file["model"]
    model["unk_token"] = unknown
    model["merges"] = [pair for pair in model["merges"] if "x" not in "".join(pair)]
    model["vocab"]["unreachable"] = model["vocab"].pop("x")
    load(probe, tmp_path, file)
    assert_encodes_as(probe, Tokenizer.from_str(json.dumps(file)))


def test_the_config_can_add_tokens_and_ask_for_bos(probe, file, tmp_path):
    added = {"5000": {"content": "<extra>", "special": True}}
    config = {"add_bos_token": True, "bos_token": {"content": BOS}, "eos_token": "<extra>"}
    assert load(probe, tmp_path, file, added_tokens_decoder=added, **config) == {"size": 5001, "ends": [5000]}
    assert probe.ask("encode", text="<extra>") == [0, 5000]
    assert probe.ask("decode", ids=[0, 4999, 5000], skip=True) == ""


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        (["model", "type"], "Unigram", "Unigram"),
        (["model", "byte_fallback"], True, "byte_fallback"),
        (["model", "dropout"], 0.1, "dropout"),
        (["model", "end_of_word_suffix"], "</w>", "end_of_word_suffix"),
        (["normalizer"], {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}, "NFKC"),
        (["pre_tokenizer"], {"type": "Metaspace"}, "Metaspace"),
        (["pre_tokenizer"], None, "ByteLevel"),
        (["pre_tokenizer", "pretokenizers", 0, "behavior"], "MergedWithNext", "MergedWithNext"),
        (["pre_tokenizer", "pretokenizers", 0, "pattern"], {"Regex": "("}, "split pattern"),
        (["pre_tokenizer", "pretokenizers", 1, "add_prefix_space"], True, "add_prefix_space"),
        (["post_processor"], {"type": "BertProcessing"}, "BertProcessing"),
        (["decoder"], {"type": "WordPiece"}, "WordPiece"),
        (["added_tokens", 0, "single_word"], True, "single_word"),
        (["added_tokens", 0, "id"], 2**31, "out of range"),
        (["model", "vocab", "a"], -1, "out of range"),
        (["model", "vocab"], {}, "no vocabulary"),
        (["model", "merges", 0], ["nowhere", "a"], "nowhere"),
        (["model", "merges", 0], 7, "not a valid tokenizer"),
        (["model"], [], "not a valid tokenizer"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(probe, file, tmp_path, path, value, named):
    functools.reduce(lambda part, key: part[key], path[:-1], file)[path[-1]] = value
    with pytest.raises(RefusedError, match=named):
        load(probe, tmp_path, file)


def test_a_missing_or_cut_file_is_named(probe, file, tmp_path):
    with pytest.raises(RefusedError, match=r"has no tokenizer\.json"):
        probe.load(tmp_path)
    (tmp_path / "tokenizer.json").write_text(json.dumps(file)[:-5000])
    with pytest.raises(RefusedError, match=r"tokenizer\.json is not valid JSON"):
        probe.load(tmp_path)
