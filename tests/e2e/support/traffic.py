"""Requests by token id, and ways to watch and interrupt them."""

import json
import random
import socket
import time
from contextlib import contextmanager


def random_ids(count, seed):
    """Ordinary tokens of the tiny checkpoints. A seed gives the same ids at any length."""
    generator = random.Random(seed)
    return [generator.randrange(3, 300) for _ in range(count)]


def generation(ids, new_tokens, **sampling):
    """A /generate body that is greedy unless told otherwise, and always runs to its length."""
    sampling = {"max_new_tokens": new_tokens, "temperature": 0, "ignore_eos": True, **sampling}
    return {"input_ids": ids, "sampling_params": sampling, "return_logprob": True, "top_logprobs_num": 2}


def together(server, bodies):
    """The replies to bodies made by generation(), sent as one batch so that they arrive at once."""
    lists = {key: [body[key] for body in bodies] for key in ("input_ids", "sampling_params")}
    return server.generate(**(bodies[0] | lists))


def result(reply):
    """All that must not depend on how a request was scheduled."""
    meta = reply["meta_info"]
    return reply["output_ids"], meta["output_token_logprobs"], meta["output_top_logprobs"]


def events(server, body):
    """Yields a stream's events. Closing the generator drops the connection."""
    with server.client.stream("POST", "/generate", json=body | {"stream": True}) as reply:
        assert reply.status_code == 200
        for line in reply.iter_lines():
            if line.startswith("data: {"):
                yield json.loads(line.removeprefix("data: "))


@contextmanager
def abandoned(server, body):
    """Sends a request, reads nothing, and drops the connection on leaving."""
    content = json.dumps(body).encode()
    head = f"POST /generate HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        yield


def engine_state(server):
    return server.client.get("/server_info").json()["internal_states"][0]


def wait_until(server, condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition(state := engine_state(server)):
        assert time.monotonic() < deadline, state
        time.sleep(0.005)


def flush(server):
    """Waits for the engine to fall idle, empties the cache, and checks that the whole pool is free."""
    wait_until(server, lambda state: state["num_running_reqs"] + state["num_waiting_reqs"] == 0)
    assert server.client.post("/flush_cache").status_code == 200
    state = engine_state(server)
    assert (state["num_used_tokens"], state["num_cached_tokens"]) == (0, 0)
