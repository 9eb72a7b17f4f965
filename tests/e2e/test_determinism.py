"""A reply's ids and logprobs do not depend on what else the server does, or has done."""

import math
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from safetensors.torch import load_file, save_file
from support.checkpoints import make_checkpoint
from support.server import Server
from support.traffic import events, flush, generation, random_ids, result, together

DETERMINISTIC = "--enable-deterministic-inference"
SOLO = ("--disable-radix-cache", "--chunked-prefill-size", -1, "--kt-cpuinfer", 1)
CROWDED = ("--max-total-tokens", 640, "--chunked-prefill-size", 37, "--max-running-requests", 16, "--kt-cpuinfer", 2)

# The prompts pass the first boundary between attention segments, one in prefill and one in decode.
GREEDY = generation(random_ids(270, seed=1), 12)
SEEDED = generation(random_ids(250, seed=2), 12, temperature=0.9, top_p=0.95, sampling_seed=7, frequency_penalty=0.5)


INT8 = ("--quantization", "w8a8_int8")
SETUPS = {
    "llama-bf16": ("llama",),
    "llama-int8": ("llama", *INT8),
    "deepseek_v3-bf16": ("deepseek_v3",),
    "deepseek_v3-int8": ("deepseek_v3", *INT8),
    "deepseek_v32-int8-cache": ("deepseek_v32", "--kv-cache-dtype", "int8"),
}


@pytest.fixture(scope="module", params=SETUPS)
def flags(request, tmp_path_factory):
    architecture, *precision = SETUPS[request.param]
    return (make_checkpoint(tmp_path_factory.mktemp(architecture), architecture), DETERMINISTIC, *precision)


@pytest.fixture(scope="module")
def solo(flags):
    with Server(*flags, *SOLO) as server:
        yield lambda body: result(server.generate(**body))


@pytest.fixture(scope="module")
def crowded(flags):
    with Server(*flags, *CROWDED) as server:
        yield server
        flush(server)


@pytest.mark.parametrize(("threads", "pools"), [(2, 1), (3, 2)])
def test_company_and_thread_count_change_nothing(flags, solo, threads, pools):
    expected = [solo(GREEDY), solo(SEEDED)]
    with Server(*flags, "--kt-cpuinfer", threads, "--kt-threadpool-count", pools) as server:
        for count in (0, 1, 3, 15):
            others = [generation(random_ids(1 + 23 * i % 90, seed=10 + i), 3 + i, temperature=1) for i in range(count)]
            flush(server)
            replies = together(server, [*others[::2], GREEDY, SEEDED, *others[1::2]])
            assert [result(reply) for reply in replies[len(others[::2]) :][:2]] == expected


def test_chunks_and_cached_prefixes_change_nothing(solo, crowded):
    for body in (GREEDY, SEEDED):
        expected = solo(body)
        ids = body["input_ids"]
        for cached in (0, 5, 16, 100, len(ids) - 1):
            flush(crowded)
            crowded.generate(**generation([*ids[:cached], 1], 1))
            reply = crowded.generate(**body)
            assert reply["meta_info"]["cached_tokens"] == cached
            assert result(reply) == expected


def test_retraction_changes_nothing(solo, crowded):
    bodies = [generation(random_ids(20, seed=i), 200, temperature=i % 2, sampling_seed=i) for i in range(4)]
    replies = together(crowded, bodies)
    assert any(reply["meta_info"]["num_retractions"] for reply in replies)
    assert [result(reply) for reply in replies] == [solo(body) for body in bodies]


def test_samples_of_one_prompt_compute_it_once(crowded):
    flush(crowded)
    replies = crowded.generate(**generation(random_ids(200, seed=3), 4, temperature=1, n=6))
    assert sorted(reply["meta_info"]["cached_tokens"] for reply in replies) == [0] + [199] * 5


def test_non_finite_logits_fail_one_request_and_spoil_no_page(flags, solo, tmp_path):
    poison = 320
    folder = shutil.copytree(flags[0], tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    tensors["model.embed_tokens.weight"][poison] = math.nan
    save_file(tensors, folder / "model.safetensors")
    good = generation(random_ids(21, seed=4), 40)
    expected = solo(good)
    assert poison not in expected[0]

    with Server(folder, *flags[1:], *CROWDED) as server, ThreadPoolExecutor() as pool:
        for length in (5, 300, 630):
            beside = pool.submit(server.generate, **good)
            ids = [*good["input_ids"][:3], poison, *random_ids(length, seed=5)]
            reply = server.client.post("/generate", json=generation(ids, 2))
            assert reply.status_code == 500
            assert "not finite" in reply.text
            assert result(beside.result()) == expected
            flush(server)
            assert result(server.generate(**good)) == expected


@pytest.fixture(scope="module")
def cold(tiny_llama):
    with Server(tiny_llama, DETERMINISTIC, *SOLO) as server:
        yield lambda body: result(server.generate(**body))


@pytest.fixture(scope="module")
def two_slots(tiny_llama):
    flags = ("--max-running-requests", 2, "--max-total-tokens", 512, "--chunked-prefill-size", 32, "--kt-cpuinfer", 1)
    with Server(tiny_llama, DETERMINISTIC, *flags) as server:
        yield server


def test_follow_ups_to_aborted_requests_match_cold_runs(cold, two_slots):
    prompts = [random_ids(20 + 7 * seed, seed) for seed in range(20)]
    follow_ups = [generation([*prompt, 5, 6], 3) for prompt in prompts]
    expected = [cold(body) for body in follow_ups]
    for index in random.Random(0).choices(range(len(prompts)), k=200):
        with closing(events(two_slots, generation(prompts[index], 250))) as stream:
            next(stream)
        reply = two_slots.generate(**follow_ups[index])
        assert reply["meta_info"]["cached_tokens"] >= len(prompts[index])
        assert result(reply) == expected[index]
    flush(two_slots)


def test_chats_that_share_a_small_pool_match_cold_runs(cold, two_slots):
    def chat(number):
        history = random_ids(70, seed=0)
        turns = []
        for turn in range(20):
            body = generation(history + random_ids(3, seed=100 * number + turn + 1), 3)
            reply = two_slots.generate(**body)
            history = body["input_ids"] + reply["output_ids"]
            turns.append((body, reply))
        return turns

    with ThreadPoolExecutor(8) as pool:
        turns = [turn for turns in pool.map(chat, range(8)) for turn in turns]
    assert any(reply["meta_info"]["cached_tokens"] > 70 for _, reply in turns)
    for body, reply in turns:
        assert result(reply) == cold(body)
    flush(two_slots)
