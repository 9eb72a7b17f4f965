"""Each bad request gets an error that names the cause, and leaves the server as it was."""

import socket
import time

import psutil
import pytest
from support.api import HELLO, assert_unharmed, refusal

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
VOCABULARY = 331
VALID = {"/generate": {"text": "hi"}, CHAT: {"messages": HELLO}, COMPLETIONS: {"prompt": "hi"}}

BAD_SAMPLING = [
    ("n", 10**6),
    ("n", 0),
    ("n", 1.5),
    ("temperature", -1),
    ("temperature", "0.5"),
    ("top_p", 0),
    ("top_p", 1.1),
    ("top_k", 0),
    ("min_p", 2),
    ("frequency_penalty", 3),
    ("presence_penalty", -3),
    ("repetition_penalty", 0),
    ("ignore_eos", "yes"),
    ("logit_bias", {"-1": 1}),
    ("logit_bias", {str(VOCABULARY): 1}),
    ("logit_bias", {"word": 1}),
    ("logit_bias", {"1": 1e300}),
    ("logit_bias", [1]),
    ("stop_token_ids", [-1]),
    ("stop_token_ids", [VOCABULARY]),
    ("stop", 5),
    ("stop", [None]),
    ("stop", ["x"] * 1000),
    ("regex", "a+"),
    ("json_schema", "{}"),
    ("ebnf", 'root ::= "a"'),
]

BAD_FIELDS = [
    ("/generate", {"text": None}, "`input_ids`"),
    ("/generate", {"input_ids": [1]}, "not both"),
    ("/generate", {"text": [1, 2]}, "`text`"),
    ("/generate", {"text": ["a", 2]}, "`text[1]`"),
    ("/generate", {"text": ["a"] * 1025}, "`text`"),
    ("/generate", {"text": ["a"] * 100, "sampling_params": {"n": 100}}, "`n`"),
    ("/generate", {"text": ["a", "b"], "sampling_params": [{}]}, "`sampling_params`"),
    ("/generate", {"text": None, "input_ids": []}, "`input_ids`"),
    ("/generate", {"text": None, "input_ids": [1, -1]}, "`input_ids[1]`"),
    ("/generate", {"text": None, "input_ids": [[1], [VOCABULARY]]}, "`input_ids[1][0]`"),
    ("/generate", {"sampling_params": {"max_tokens": 5}}, "`sampling_params.max_tokens`"),
    ("/generate", {"sampling_params": {"max_new_tokens": 2**64 - 1}}, "max_new_tokens"),
    ("/generate", {"sampling_params": {"max_new_tokens": 2, "min_new_tokens": 3}}, "`min_new_tokens`"),
    ("/generate", {"sampling_params": {"stop_regex": "("}}, "regex"),
    ("/generate", {"stream": True, "top_logprobs_num": 10**6}, "`top_logprobs_num`"),
    ("/generate", {"return_logprob": True, "logprob_start_len": 99}, "`logprob_start_len`"),
    ("/generate", {"return_logprob": True, "token_ids_logprob": [VOCABULARY]}, "`token_ids_logprob[0]`"),
    ("/generate", {"lora_path": "adapter"}, "`lora_path`"),
    ("/generate", {"input_embeds": [[0.5]]}, "`input_embeds`"),
    ("/generate", {"return_hidden_states": True}, "`return_hidden_states`"),
    ("/generate", {"rid": 5}, "`rid`"),
    (CHAT, dict.fromkeys(map(str, range(2000))), "1024 fields"),
    (CHAT, {"messages": None}, "`messages`"),
    (CHAT, {"messages": []}, "`messages`"),
    (CHAT, {"messages": ["hi"]}, "`messages[0]`"),
    (CHAT, {"messages": [{"role": "king", "content": "hi"}]}, "`messages[0].role`"),
    (CHAT, {"messages": [{"role": "user", "content": 5}]}, "`messages[0].content`"),
    (CHAT, {"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "`messages[0].tool_calls[0].function`"),
    (CHAT, {"stream": True, "max_tokens": 0}, "`max_tokens`"),
    (CHAT, {"stream": "true"}, "`stream`"),
    (CHAT, {"logprobs": True, "top_logprobs": 10**6}, "`top_logprobs`"),
    (CHAT, {"logprobs": True, "top_logprobs": 300, "n": 128}, "`top_logprobs`"),
    (CHAT, {"response_format": {"type": "json_object"}}, "`response_format`"),
    (CHAT, {"tool_choice": "required"}, "`tool_choice`"),
    (CHAT, {"tools": [{"type": "function"}]}, "`tools[0].function`"),
    (CHAT, {"reasoning_effort": "some"}, "`reasoning_effort`"),
    (CHAT, {"chat_template": "hello"}, "`chat_template`"),
    (CHAT, {"chat_template_kwargs": {"chat_template": "hello"}}, "`chat_template_kwargs.chat_template`"),
    (CHAT, {"chat_template_kwargs": "hello"}, "`chat_template_kwargs`"),
    (COMPLETIONS, {"prompt": None}, "`prompt`"),
    (COMPLETIONS, {"prompt": {}}, "`prompt`"),
    (COMPLETIONS, {"prompt": [VOCABULARY]}, "`prompt[0]`"),
    (COMPLETIONS, {"max_tokens": 0}, "`max_tokens`"),
    (COMPLETIONS, {"logprobs": 10**6}, "`logprobs`"),
    (COMPLETIONS, {"best_of": 2}, "`best_of`"),
    (COMPLETIONS, {"suffix": "end"}, "`suffix`"),
    ("/tokenize", {"prompt": [1]}, "`prompt[0]`"),
    ("/detokenize", {"tokens": [VOCABULARY]}, "`tokens[0]`"),
    ("/abort_request", {}, "`rid`"),
]


def test_bad_sampling_values_are_named_and_cost_no_memory(server):
    assert_unharmed(server)
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    for field, value in BAD_SAMPLING:
        assert f"`sampling_params.{field}" in refusal(
            server, "/generate", {"text": "hi", "sampling_params": {field: value}}
        )
        for path in (CHAT, COMPLETIONS):
            assert f"`{field}" in refusal(server, path, VALID[path] | {field: value})
    assert process.memory_info().rss - before < 8 << 20


@pytest.mark.parametrize(("path", "fields", "cause"), BAD_FIELDS, ids=lambda value: str(value)[:40])
def test_a_bad_field_is_named(server, path, fields, cause):
    assert cause in refusal(server, path, VALID.get(path, {}) | fields)


@pytest.mark.parametrize("path", VALID)
def test_a_body_that_is_no_json_object(server, path):
    for body in (b"", b"{", b"[]", b'{"text": "\xff"}', b'{"text": "\\ud800"}', b'{"n": 1e999}', b"[" * 100_000):
        reply = server.client.post(path, content=body, headers={"Content-Type": "application/json; charset=utf-8"})
        assert (reply.status_code, reply.json()["object"]) == (400, "error")
        assert "The request body" in reply.json()["message"]
    assert_unharmed(server)


def test_a_body_of_too_many_small_things_is_refused_and_leaves_no_memory_behind(server):
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    assert "2097152 values" in refusal(server, COMPLETIONS, {"prompt": [5] * 2_100_000})
    assert "262144 keys" in refusal(server, CHAT, {"messages": HELLO * 140_000})
    assert "too long" in refusal(server, COMPLETIONS, {"prompt": '\\":,[' * 600_000})
    assert process.memory_info().rss - before < 64 << 20


def test_misused_http(server):
    assert server.client.get("/nowhere").status_code == 404
    assert server.client.get("/generate").headers["Allow"] == "POST, PUT"
    assert "Content-Type" in server.client.post(COMPLETIONS, content='{"prompt": "hi"}').json()["message"]
    assert server.client.put("/generate", content='{"text": "hi"}').status_code == 200
    assert server.client.post("/generate", content=b" " * (33 << 20)).status_code == 413
    assert server.client.post("/flush_cache?timeout=soon").status_code == 400
    assert_unharmed(server)


def test_a_prompt_that_does_not_fit_gets_both_numbers(server):
    message = refusal(server, "/generate", {"input_ids": [5] * 2049})
    assert "2049" in message
    assert "2048" in message
    message = refusal(server, COMPLETIONS, {"prompt": [5] * 2000, "max_tokens": 49})
    assert all(part in message for part in ("2000", "`max_tokens` of 49", "2048"))


@pytest.mark.parametrize("character", ["Z", " ", "\n", "7", "鲸"])
def test_a_long_run_of_one_character_is_answered_within_a_second(server, character):
    body = {"messages": [{"role": "user", "content": character * 131_072}]}
    for path, status in ((CHAT, 400), ("/tokenize", 200)):
        start = time.monotonic()
        reply = server.client.post(path, json=body)
        assert time.monotonic() - start < 1
        assert reply.status_code == status
        assert "tokens" in reply.text
    assert_unharmed(server)


def test_media_is_refused_and_nothing_is_opened(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mock:
        (tmp_path / "private.png").write_text("file contents")
        for url in (f"http://127.0.0.1:{mock.getsockname()[1]}/a.png", (tmp_path / "private.png").as_uri()):
            for kind in ("image_url", "video_url", "audio_url"):
                messages = [{"role": "user", "content": [{"type": kind, kind: {"url": url}}]}]
                assert f"`{kind}`, and this model takes only text" in refusal(server, CHAT, {"messages": messages})
            assert "`image_data`" in refusal(server, "/generate", {"text": "hi", "image_data": url})
        mock.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock.accept()
