"""SGLang's native route."""

import itertools
import re

import pytest
import torch
from support.api import GREEDY, events
from transformers import AutoModelForCausalLM

PROMPT = "The whale surfaced near the boat"


def sample(server, **params):
    return server.generate(text=PROMPT, sampling_params={"max_new_tokens": 12, "ignore_eos": True, **params})


def test_reply_shape(server, tokenizer):
    reply = server.generate(text=PROMPT, sampling_params=GREEDY, return_prompt_token_ids=True)
    meta = reply["meta_info"]
    assert reply["prompt_token_ids"] == tokenizer.encode(PROMPT)
    assert reply["text"] == tokenizer.decode(reply["output_ids"], skip_special_tokens=True)
    assert re.fullmatch("[0-9a-f]{32}", meta.pop("id"))
    assert meta.pop("e2e_latency") > 0
    assert meta.pop("cached_tokens") < meta["prompt_tokens"]
    assert meta == {
        "finish_reason": {"type": "length", "length": 128},
        "prompt_tokens": len(reply["prompt_token_ids"]),
        "completion_tokens": 128,
        "reasoning_tokens": 0,
        "weight_version": "default",
        "num_retractions": 0,
    }


def test_output_budgets(server):
    assert sample(server, max_new_tokens=0)["output_ids"] == []
    assert len(sample(server, max_new_tokens=16.0)["output_ids"]) == 16
    for budget in ({"max_new_tokens": None}, {}):
        assert len(server.generate(input_ids=[7] * 2040, sampling_params=GREEDY | budget)["output_ids"]) == 8


def test_a_batch_is_flat_and_equals_its_parts(server):
    params = [{"max_new_tokens": 3, "n": 2, "sampling_seed": 1}, {"max_new_tokens": 5, **GREEDY}]
    batch = server.generate(text=["one", "two"], sampling_params=params, rid="job")
    parts = [
        *server.generate(text="one", sampling_params=params[0]),
        server.generate(text="two", sampling_params=params[1]),
    ]
    assert [reply["output_ids"] for reply in batch] == [reply["output_ids"] for reply in parts]
    assert [reply["meta_info"]["id"] for reply in batch] == ["job_0_0", "job_0_1", "job_1"]
    (only,) = server.generate(input_ids=[[5, 6]], rid=["mine"], sampling_params={"max_new_tokens": 1})
    assert only["meta_info"]["id"] == "mine"


def test_seeds(server):
    first, *others = (tuple(reply["output_ids"]) for reply in sample(server, sampling_seed=7, n=4))
    assert len({first, *others}) == 4
    assert tuple(sample(server, sampling_seed=7)["output_ids"]) == first
    assert tuple(sample(server, sampling_seed=2**64 - 1)["output_ids"]) != first
    assert sample(server)["output_ids"] == sample(server, sampling_seed=42)["output_ids"]


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-300}, {"min_p": 1}, {"temperature": 1e-300}], ids=str)
def test_the_narrowest_filter_is_greedy(server, narrow):
    greedy = sample(server, temperature=0)["output_ids"]
    assert sample(server, **narrow)["output_ids"] == greedy != sample(server)["output_ids"]


@pytest.mark.parametrize("penalty", ["frequency_penalty", "presence_penalty", "repetition_penalty"])
def test_penalties_lessen_repeats(server, letters, penalty):
    def distinct(**params):
        return len(set(sample(server, temperature=0, max_new_tokens=26, logit_bias=letters, **params)["text"]))

    assert distinct(**{penalty: 2}) > distinct()


def test_end_tokens(server, tokenizer):
    end = tokenizer.eos_token_id
    forced = {"logit_bias": {str(end): 100}, "ignore_eos": False, "skip_special_tokens": False}
    reply = sample(server, **forced)
    assert (reply["text"], reply["output_ids"]) == ("", [end])
    assert reply["meta_info"]["finish_reason"] == {"type": "stop", "matched": end}
    assert sample(server, **forced, no_stop_trim=True)["text"] == tokenizer.eos_token
    assert sample(server, **forced, min_new_tokens=3)["output_ids"].index(end) == 3
    assert sample(server, **forced | {"ignore_eos": True})["text"] == tokenizer.eos_token * 12

    ids = sample(server)["output_ids"]
    assert sample(server, stop_token_ids=[ids[4]])["output_ids"] == ids[: ids.index(ids[4]) + 1]


@pytest.mark.parametrize("field", ["stop", "stop_regex"])
def test_a_stop_cuts_ids_and_logprobs_at_the_match(server, letters, field):
    params = {"logit_bias": letters, "max_new_tokens": 200}
    text = sample(server, **params)["text"]
    stop = text[5:8] if field == "stop" else f"{text[5]}.{text[7]}"
    match = re.search(stop, text)
    reply = server.generate(text=PROMPT, sampling_params=params | {field: stop}, return_logprob=True)
    meta = reply["meta_info"]
    assert reply["text"] == text[: match.start()]
    assert len(reply["output_ids"]) == len(meta["output_token_logprobs"]) == meta["completion_tokens"] == match.end()
    assert meta["finish_reason"] == {"type": "stop", "matched": stop}
    assert sample(server, **params, **{field: [stop]}, no_stop_trim=True)["text"] == text[: match.end()]


def test_logprobs_are_those_of_transformers(server, tiny_llama, tokenizer):
    prompt = tokenizer.encode(PROMPT)
    reply = server.generate(
        input_ids=prompt,
        sampling_params={"max_new_tokens": 6, "ignore_eos": True},
        return_logprob=True,
        logprob_start_len=2,
        top_logprobs_num=3,
        token_ids_logprob=[9, 4],
        return_text_in_logprobs=True,
    )
    ids = prompt + reply["output_ids"]
    with torch.no_grad():
        model = AutoModelForCausalLM.from_pretrained(tiny_llama, dtype=torch.float32)
        expected = model(torch.tensor([ids])).logits[0].log_softmax(-1)

    meta = reply["meta_info"]
    chosen, top, asked = (
        meta[f"input_{kind}_logprobs"] + meta[f"output_{kind}_logprobs"] for kind in ("token", "top", "token_ids")
    )
    assert (chosen[0], top[0], asked[0]) == ([None, ids[2], tokenizer.decode([ids[2]])], None, None)
    assert [token for _, token, _ in chosen] == ids[2:]
    # Precision is the parity tests' business. A row that is out of place is wrong by several nats.
    for row, one, best, named in zip(expected[2:-1], chosen[1:], top[1:], asked[1:], strict=True):
        assert [token for _, token, _ in named] == [9, 4]
        assert [logprob for logprob, _, _ in best] == pytest.approx(row.topk(3).values.tolist(), abs=0.25)
        for logprob, token, text in [one, *best, *named]:
            assert (logprob, text) == (pytest.approx(row[token].item(), abs=0.25), tokenizer.decode([token]))


@pytest.mark.parametrize(("start", "entries"), [(-1, 0), (0, 3), (2, 1), (3, 0)])
def test_where_prompt_logprobs_start(server, start, entries):
    meta = server.generate(
        input_ids=[5, 6, 7], sampling_params={"max_new_tokens": 0}, return_logprob=True, logprob_start_len=start
    )["meta_info"]
    assert [entry[1:] for entry in meta["input_token_logprobs"]] == [[5, None], [6, None], [7, None]][3 - entries :]
    assert meta["output_token_logprobs"] == []


def test_a_stream_is_cumulative(server):
    body = {"text": PROMPT, "sampling_params": {"max_new_tokens": 9, **GREEDY}, "return_logprob": True}
    whole = server.generate(**body)
    stream = events(server, "/generate", **body)
    assert [event["meta_info"]["completion_tokens"] for event in stream] == list(range(1, 10))
    for event, following in itertools.pairwise(stream):
        assert following["text"].startswith(event["text"])
        assert following["output_ids"][:-1] == event["output_ids"]
        assert event["meta_info"]["finish_reason"] is None
    assert stream[-1]["text"] == whole["text"]
    for key in ("finish_reason", "output_token_logprobs"):
        assert stream[-1]["meta_info"][key] == whole["meta_info"][key]


def test_a_batch_stream_carries_indices_at_the_asked_interval(server):
    params = {"max_new_tokens": 10, "stream_interval": 4, **GREEDY}
    stream = events(server, "/generate", text=["one", "two"], sampling_params=params)
    for index in (0, 1):
        assert [len(event["output_ids"]) for event in stream if event["index"] == index] == [1, 5, 9, 10]


def test_a_stray_byte_streams_as_a_replacement_character(server, tokenizer):
    byte_0x85 = tokenizer.convert_tokens_to_ids("ħ")
    stream = events(
        server, "/generate", text="a", sampling_params={"max_new_tokens": 2, "logit_bias": {byte_0x85: 100}}
    )
    assert [event["text"] for event in stream] == ["\ufffd", "\ufffd\ufffd"]


def test_a_cache_salt_keeps_prefixes_apart(server):
    def cached(**salt):
        reply = server.generate(input_ids=[11] * 40, sampling_params={"max_new_tokens": 1}, **salt)
        return reply["meta_info"]["cached_tokens"]

    assert cached(cache_salt="ab", extra_key="c") == cached(cache_salt="a", extra_key="bc") == cached() == 0
    assert cached(cache_salt="ab", extra_key="c") >= 32


def test_what_the_benchmark_client_and_router_send_is_accepted(server):
    neutral = dict.fromkeys(["lora_path", "image_data", "priority", "session_params", "bootstrap_room", "rid"])
    reply = server.generate(
        text=PROMPT,
        sampling_params={"max_new_tokens": 1, "regex": "", "json_schema": None, "spaces_between_special_tokens": True},
        return_routed_experts=False,
        logprob_start_len=-1,
        log_metrics=True,
        **neutral,
    )
    assert len(reply["output_ids"]) == 1
