"""Aborts, fairness and health while the engine is busy."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import pytest
from support.server import Server
from support.traffic import abandoned, engine_state, events, flush, generation, random_ids, result, wait_until

CONTEXT = 131072
# Each would hold its slot for minutes.
ENDLESS_PROMPT = generation(random_ids(CONTEXT - 100, seed=1), 1) | {"return_logprob": False}
ENDLESS_REPLY = generation([5, 6, 7], CONTEXT - 100) | {"return_logprob": False}
SHORT = generation(random_ids(5, seed=2), 2)


def serve(model, *flags, **config):
    overrides = json.dumps({"max_position_embeddings": CONTEXT, **config})
    return Server(model, "--json-model-override-args", overrides, "--kt-cpuinfer", 1, *flags)


@pytest.fixture(scope="module")
def one_slot(tiny_llama):
    with serve(tiny_llama, "--max-running-requests", 1, "--chunked-prefill-size", 64) as server:
        yield server


def assert_slot_is_free(server):
    assert server.client.post("/generate", json=SHORT, timeout=5).status_code == 200
    flush(server)


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
@pytest.mark.parametrize("body", [ENDLESS_PROMPT, ENDLESS_REPLY], ids=["prefill", "decode"])
def test_a_dropped_connection_frees_its_slot(one_slot, body, stream):
    with abandoned(one_slot, body | {"stream": stream}):
        wait_until(one_slot, lambda state: state["num_used_tokens"] > 100)
    assert_slot_is_free(one_slot)


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
def test_a_dropped_connection_leaves_the_queue(one_slot, stream):
    with abandoned(one_slot, ENDLESS_REPLY):
        wait_until(one_slot, lambda state: state["num_running_reqs"] == 1)
        with abandoned(one_slot, ENDLESS_REPLY | {"stream": stream}):
            wait_until(one_slot, lambda state: state["num_waiting_reqs"] == 1)
        wait_until(one_slot, lambda state: (state["num_running_reqs"], state["num_waiting_reqs"]) == (1, 0), seconds=5)
    assert_slot_is_free(one_slot)


def test_a_retry_reuses_the_chunks_finished_before_an_abort(one_slot):
    retry = generation(ENDLESS_PROMPT["input_ids"][:1000], 4)
    expected = result(one_slot.generate(**retry))
    flush(one_slot)
    with abandoned(one_slot, ENDLESS_PROMPT | {"stream": True}):
        wait_until(one_slot, lambda state: state["num_used_tokens"] > 1100)
    reply = one_slot.generate(**retry)
    assert reply["meta_info"]["cached_tokens"] == 999
    assert result(reply) == expected


def test_a_long_prompt_holds_up_neither_streams_nor_short_prompts_nor_health(tiny_llama):
    """With default chunks, on a model so heavy that a chunk of the largest size would take far longer than 2 s."""
    heavy = {"hidden_size": 1536, "intermediate_size": 8192, "num_hidden_layers": 8}
    done = threading.Event()
    arrivals = []

    def read_stream(server):
        # The bias picks a whole character, so that every token makes an event.
        with closing(events(server, generation([5, 6, 7], 10000, logit_bias={"70": 100}))) as stream:
            for _ in stream:
                arrivals.append(time.monotonic())
                if done.is_set():
                    return

    def slowest_health_check(server):
        slowest = 0
        while not done.wait(0.2):
            reply = server.client.get("/health")
            assert reply.status_code == 200
            slowest = max(slowest, reply.elapsed.total_seconds())
        return slowest

    with serve(tiny_llama, "--load-format", "dummy", **heavy) as server, ThreadPoolExecutor() as pool:
        stream = pool.submit(read_stream, server)
        health = pool.submit(slowest_health_check, server)
        try:
            wait_until(server, lambda _: arrivals)
            with abandoned(server, generation(random_ids(100000, seed=3), 1)):
                wait_until(server, lambda state: state["num_running_reqs"] == 2)
                server.generate(**SHORT)
                state = engine_state(server)
                assert state["num_running_reqs"] == 2
                assert state["num_used_tokens"] < 100000
        finally:
            done.set()
        stream.result()
        assert max(later - earlier for earlier, later in pairwise(arrivals)) < 5
        assert health.result() < 0.25
        flush(server)
