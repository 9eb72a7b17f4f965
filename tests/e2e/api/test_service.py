"""The routes around generation, and what the server's flags change."""

import contextlib
import json
import shutil

import httpx
import openai
import pytest
from support.api import GREEDY, HELLO, assert_unharmed, events, openai_client, refusal, wait_for_state
from support.server import Server, run_minke

KEY = "canary-key-51c7"


@pytest.fixture(scope="module")
def small(tiny_llama):
    """One slot, a small pool and a key."""
    flags = {
        "--max-total-tokens": 256,
        "--max-running-requests": 1,
        "--max-queued-requests": 1100,
        "--api-key": KEY,
        "--allowed-origins": "https://app.example",
        "--allowed-hosts": "llm.example",
        "--log-level": "debug",
    }
    with Server(tiny_llama, *(word for flag in flags.items() for word in flag)) as running:
        running.client.headers["Authorization"] = f"Bearer {KEY}"
        yield running


@contextlib.contextmanager
def occupied(server, rid):
    """Holds the only slot with more work than any test waits for, and hangs up at the end."""
    body = {"input_ids": [[5]] * 1024, "sampling_params": {**GREEDY, "max_new_tokens": None, "stream_interval": 999}}
    with server.client.stream("POST", "/generate", json=body | {"stream": True, "rid": rid}) as reply:
        assert reply.status_code == 200
        yield reply


def test_info_routes(server, tiny_llama):
    for prefix in ("/", "/get_"):
        model = server.client.get(prefix + "model_info").json()
        assert (model["model_path"], model["tokenizer_path"]) == (str(tiny_llama), str(tiny_llama))
        assert (model["model_type"], model["architectures"]) == ("llama", ["LlamaForCausalLM"])
        info = server.client.get(prefix + "server_info").json()
        assert (info["served_model_name"], info["port"], info["status"]) == ("tiny/llama", server.port, "ready")
        assert info["max_req_input_len"] == 2047
    for path in ("/health", "/health_generate"):
        reply = server.client.get(path)
        assert (reply.status_code, reply.content) == (200, b"")


def test_tokenize_and_detokenize(server, tokenizer):
    def post(path, **body):
        return server.client.post(path, json=body).json()

    text = "The whale \u2028 🐋<|im_end|>"
    ids, bare = tokenizer.encode(text), tokenizer.encode(text, add_special_tokens=False)
    assert post("/tokenize", prompt=text) == {"tokens": ids, "count": len(ids), "max_model_len": 2048}
    batch = post("/v1/tokenize", prompt=[text, ""], add_special_tokens=False)
    assert (batch["tokens"], batch["count"]) == ([bare, []], [len(bare), 0])
    chat = tokenizer.apply_chat_template(HELLO, add_generation_prompt=True)["input_ids"]
    assert post("/tokenize", messages=HELLO)["tokens"] == chat
    assert post("/detokenize", tokens=ids) == {"text": tokenizer.decode(ids, skip_special_tokens=True)}
    assert post("/v1/detokenize", tokens=[bare, []], skip_special_tokens=False) == {"text": [text, ""]}


def test_a_small_pool_sets_the_advertised_limit(small):
    assert small.client.get("/v1/models").json()["data"][0]["max_model_len"] == 256
    message = refusal(small, "/generate", {"input_ids": [5] * 400})
    assert "400" in message
    assert "256" in message


def test_the_key_guards_every_route_but_health(small):
    with httpx.Client(base_url=small.url, trust_env=False) as stranger:
        for value in ("", "Bearer", f"Bearer {KEY[:-1]}", f"Bearer {KEY}{KEY}", f"Basic {KEY}", KEY):
            for path in ("/generate", "/v1/models", "/server_info", "/flush_cache", "/healthy"):
                reply = stranger.post(path, json={}, headers={"Authorization": value, "x-api-key": KEY})
                assert (reply.status_code, reply.json()) == (401, {"error": "Unauthorized"})
        assert stranger.get("/v1/models", headers={"Authorization": f"bearer {KEY}"}).status_code == 200
        assert stranger.get("/health").status_code == stranger.get("/health_generate").status_code == 200
    with pytest.raises(openai.AuthenticationError):
        openai_client(small, "wrong").models.list()


def test_no_key_or_prompt_is_in_a_reply_or_the_log(small):
    small.generate(text="canary prompt", sampling_params={"max_new_tokens": 1})
    replies = [small.client.get(path).text for path in ("/server_info", "/model_info", "/v1/models")]
    replies.append(small.client.post("/generate", content='{"text": "canary prompt').text)
    replies.append(refusal(small, "/generate", {"input_ids": ["canary prompt"]}))
    assert "canary" not in "".join(replies) + small.log()


def test_foreign_origins_and_hosts_are_refused_unless_allowed(server, small):
    for headers in ({"Origin": "https://app.example"}, {"Host": "llm.example:80"}):
        refused = server.client.get("/v1/models", headers=headers)
        assert refused.status_code == 403
        assert "access-control-allow-origin" not in refused.headers
        assert small.client.get("/v1/models", headers=headers).status_code == 200
    assert server.client.get("/v1/models", headers={"Origin": server.url}).status_code == 200
    asking = {"Origin": "https://app.example", "Access-Control-Request-Headers": "authorization", "Authorization": ""}
    preflight = small.client.options("/generate", headers=asking)
    assert preflight.status_code == 204
    assert preflight.headers["access-control-allow-origin"] == "https://app.example"
    assert preflight.headers["access-control-allow-headers"] == "authorization"


def test_a_busy_server_sends_keep_alives_stays_healthy_and_bounds_its_queue(small):
    body = {"messages": HELLO, "max_tokens": 2, "stream": True}
    with occupied(small, "busy"), small.client.stream("POST", "/v1/chat/completions", json=body, timeout=10) as waiting:
        lines = waiting.iter_lines()
        assert next(lines) == ""
        assert small.client.get("/health_generate").status_code == 200
        assert small.client.post("/flush_cache").status_code == 400
        overflow = small.client.post("/generate", json={"input_ids": [[5]] * 1024, "stream": True})
        assert (overflow.status_code, overflow.json()["type"]) == (503, "503")
        small.client.post("/abort_request", json={"rid": "busy"})
        *chunks, done = (line.removeprefix("data: ") for line in lines if line)
        assert (json.loads(chunks[-1])["choices"][0]["finish_reason"], done) == ("length", "[DONE]")
    assert_unharmed(small)


def test_abort_matches_whole_ids(small):
    with occupied(small, "job") as reply:
        for rid in ("jo", "", "job_", "job_1023"):
            answer = small.client.post("/abort_request", json={"rid": rid})
            assert (answer.status_code, answer.content) == (200, b"")
        stream = (json.loads(line[6:])["meta_info"] for line in reply.iter_lines() if line.startswith("data: {"))
        aborted = (meta["id"] for meta in stream if (meta["finish_reason"] or {}).get("type") == "abort")
        assert next(aborted) == "job_1023"
        small.client.post("/abort_request", json={"abort_all": True})
        assert "job_1022" in list(aborted)
    assert_unharmed(small)


def test_a_flush_can_wait_for_a_client_to_leave(small):
    small.generate(input_ids=[5] * 40, sampling_params={"max_new_tokens": 1})
    with occupied(small, "leaving"):
        pass
    assert small.client.post("/flush_cache?timeout=30").text.startswith("Cache flushed.")
    wait_for_state(small, num_free_tokens=256, num_waiting_reqs=0)


def test_flags_that_shape_replies(tiny_llama, tmp_path):
    model = shutil.copytree(tiny_llama, tmp_path / "model")
    (model / "generation_config.json").write_text(json.dumps({"top_k": 1, "do_sample": True}))
    (model / "chat_template.jinja").write_text("{{ greeting }} {{ enable_thinking }} {{ messages[0].content }}")
    flags = ["--incremental-streaming-output", "--stream-interval", 3, "--allow-auto-truncate", "--enable-cache-report"]
    flags += ["--context-length", 64, "--default-chat-template-kwargs", '{"greeting": "ahoy", "enable_thinking": 1}']
    flags += ["--preferred-sampling-params", '{"max_new_tokens": 8, "ignore_eos": true}']
    with Server(model, *flags, "--enable-deterministic-inference") as tuned:
        body = {"text": "The whale", "return_logprob": True, "logprob_start_len": 0}
        whole, stream = tuned.generate(**body), events(tuned, "/generate", **body)
        assert [len(event["output_ids"]) for event in stream] == [1, 3, 3, 1]
        assert "".join(event["text"] for event in stream) == whole["text"]
        for key in ("input_token_logprobs", "output_token_logprobs"):
            assert [entry for event in stream for entry in event["meta_info"][key]] == whole["meta_info"][key]

        meta = tuned.generate(input_ids=[5] * 100, sampling_params={"max_new_tokens": 50})["meta_info"]
        assert (meta["prompt_tokens"], meta["completion_tokens"]) == (63, 1)

        def chat(**fields):
            body = {"messages": [{"role": "user", "content": "x" * 20}], "return_token_ids": True, **fields}
            reply = tuned.client.post("/v1/chat/completions", json=body).json()
            prompt = tuned.client.post("/detokenize", json={"tokens": reply["choices"][0]["prompt_token_ids"]})
            return prompt.json()["text"].rstrip("x"), reply["choices"][0]["token_ids"], reply["usage"]

        prompt, ids, _ = chat()
        _, greedy, usage = chat(temperature=0)
        assert (prompt, ids) == ("ahoy 1 ", greedy)
        assert chat(top_k=-1, temperature=5)[1] != greedy
        assert usage["prompt_tokens_details"]["cached_tokens"] >= 16
        assert chat(reasoning_effort="none", chat_template_kwargs={"greeting": "hey"})[0] == "hey False "


def test_unseeded_requests_follow_the_random_seed_and_need_no_tokenizer(tiny_llama):
    def two_replies():
        with Server(tiny_llama, "--random-seed", 3, "--skip-tokenizer-init", "--disable-radix-cache") as running:
            assert "--skip-tokenizer-init" in refusal(running, "/generate", {"text": "hi"})
            params = {"max_new_tokens": 12, "ignore_eos": True}
            return [running.generate(input_ids=[5], sampling_params=params)["output_ids"] for _ in range(2)]

    first, second = two_replies()
    assert first != second
    assert two_replies() == [first, second]


def test_completions_without_a_tokenizer_take_and_give_ids(tiny_llama):
    body = {"prompt": [5, 6], "max_tokens": 4, "temperature": 0}
    with Server(tiny_llama, "--skip-tokenizer-init") as running:
        (choice,) = running.client.post("/v1/completions", json=body).json()["choices"]
        native = running.generate(input_ids=[5, 6], sampling_params={"max_new_tokens": 4, "temperature": 0})
        assert (choice["text"], choice["token_ids"]) == ("", native["output_ids"])
        for change in [{"prompt": "hi"}, {"echo": True, "stream": True}, {"logprobs": 0}, {"stop": "a"}]:
            assert "--skip-tokenizer-init" in refusal(running, "/v1/completions", body | change)
        chat = {"messages": [{"role": "user", "content": "hi"}]}
        assert "--skip-tokenizer-init" in refusal(running, "/v1/chat/completions", chat)


def test_unusable_preferred_sampling_params_are_refused_at_the_start(tiny_llama):
    result = run_minke("serve", "--model", tiny_llama, "--port", 0, "--preferred-sampling-params", '{"top_p": 7}')
    assert result.returncode == 2
    assert "--preferred-sampling-params, `top_p`" in result.stderr
