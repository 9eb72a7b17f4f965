"""Clients and checks that the API tests share."""

import json

import httpx
import openai
from support.traffic import engine_state, wait_until

GREEDY = {"temperature": 0, "ignore_eos": True}
HELLO = [{"role": "user", "content": "hi"}]


def openai_client(server, api_key="none"):
    return openai.OpenAI(
        base_url=server.url + "/v1", api_key=api_key, max_retries=0, http_client=httpx.Client(trust_env=False)
    )


def events(server, path, **body):
    """The events of a streamed reply, which must be strict UTF-8, one line each, and end in [DONE]."""
    reply = server.client.post(path, json={**body, "stream": True})
    assert reply.status_code == 200, reply.text
    assert reply.headers["content-type"] == "text/event-stream"
    *lines, last = [line for line in reply.content.decode().splitlines() if line]
    assert last == "data: [DONE]"
    assert all(line.startswith("data: ") for line in lines)
    return [json.loads(line.removeprefix("data: ")) for line in lines]


def wait_for_state(server, **wanted):
    wait_until(server, lambda state: wanted.items() <= state.items())
    return engine_state(server)


def assert_unharmed(server):
    """The server is healthy, a plain request works, and nothing is left in the pool but the prefix cache."""
    assert server.client.get("/health").status_code == 200
    assert len(server.generate(input_ids=[5, 6], sampling_params={**GREEDY, "max_new_tokens": 2})["output_ids"]) == 2
    state = wait_for_state(server, num_running_reqs=0, num_waiting_reqs=0, num_used_tokens=0)
    assert state["num_free_tokens"] + state["num_cached_tokens"] == state["memory_usage"]["token_capacity"]


def refusal(server, path, body, status=400):
    """The message with which a request is refused, once the shape of the error and the server's health are checked."""
    reply = server.client.post(path, json=body)
    assert reply.status_code == status, reply.text
    error = reply.json()
    if path == "/generate" and status == 400:
        message = error["error"]["message"]
        assert error == {"error": {"message": message}}
    else:
        message = error["message"]
        kind = "BadRequestError" if status == 400 else str(status)
        assert error == {"object": "error", "message": message, "type": kind, "param": None, "code": status}
    assert_unharmed(server)
    return message
