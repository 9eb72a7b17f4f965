"""`minke bench`, on a tiny model and against a mock server. Nothing here asserts a speed."""

import contextlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.server import run_minke


def llama_events(request, tokens=None):
    """As llama.cpp's servers stream: some events hold several tokens, and only the last has usage."""
    tokens = tokens or request["max_tokens"]
    usage = {"completion_tokens": tokens, "prompt_tokens": len(request["prompt"])}
    pieces = [{"choices": [{"text": "ab", "finish_reason": None}]}] * (tokens // 2)
    return [*pieces, {"choices": [{"text": "", "finish_reason": "length"}], "usage": usage}]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"data": [{"id": "mock\x1b[2J", "max_model_len": 1000, "meta": {"n_vocab": 200}}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        warming_up = request["max_tokens"] == 4
        if not warming_up:
            self.server.requests.append(request)
        reply = llama_events(request) if warming_up else self.server.reply(request)
        self.answer(500 if "error" in reply else 200, reply)

    def answer(self, status, reply):
        streams = isinstance(reply, list)
        self.send_response(status if self.headers["Authorization"] == "Bearer key" else 401)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in reply) if streams else json.dumps(reply)
        # A client hangs up once another has failed.
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.reply = [], llama_events
        self.flags = ["--url", f"http://127.0.0.1:{self.server_port}", "--api-key", "key"]


@pytest.fixture
def mock():
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def bench(*flags, status=0):
    result = run_minke("bench", *flags, "--json")
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def test_a_config_alone_is_timed_beside_its_limits_and_a_peer(tiny_llama, mock, tmp_path):
    shutil.copy(tiny_llama / "config.json", tmp_path)
    serve_flags = ["--load-format", "dummy", "--skip-tokenizer-init", "--quantization", "w8a8_int8"]
    report = bench("--model", tmp_path, *serve_flags, *mock.flags)
    assert report["machine"]["peak_used"] == "int8"
    assert report["token_range"] == [0, 199]
    rows = {(row["workload"], row["server"]): row for row in report["results"]}
    assert len(rows) == 14
    too_long = {(name, server) for name in ["prefill:4096", "stream:4096"] for server in [1, 2]} | {("prefill:1500", 2)}
    assert {key for key, row in rows.items() if "context" in row.get("skipped", "")} == too_long
    for name in ["prefill:512", "stream:40", "batch:32", "agents:8"]:
        own, peer = rows[name, 1], rows[name, 2]
        assert own["limit"]["share"] == pytest.approx(own["tokens_per_second"] / own["limit"]["tokens_per_second"])
        assert peer["ratio"] == pytest.approx(own["tokens_per_second"] / peer["tokens_per_second"])
        assert peer["limit"] is None
        assert (own["inter_token_seconds"] is None) == (name == "prefill:512")
    prefill = rows["prefill:512", 1]
    assert prefill["tokens_per_second"] == pytest.approx(512 / prefill["first_token_seconds"]["p50"])
    assert rows["stream:40", 1]["limit"]["set_by"] in {"memory", "arithmetic", "both"}


def test_the_table_of_a_checkpoint(tiny_llama):
    result = run_minke("bench", "--model", tiny_llama, "--workload", "stream:5,9999", "--", "--api-key", "own")
    assert result.returncode == 0, result.stderr
    *head, timed, skipped = result.stdout.splitlines()
    assert "The limits below use the float32 peak." in head
    assert timed.startswith("stream:5 ")
    assert "%" in timed
    assert "skipped: It needs a context of 10095, and the server has 2048." in skipped


def test_prompts_are_seeded_and_bounded_and_never_start_alike(mock):
    flags = [*mock.flags, "--workload", "prefill:50", "--token-range", "100-199", "--repeats", 3]
    reports = [bench(*flags, *more) for more in ([], [], ["--seed", 1])]
    (row,) = reports[0]["results"]
    assert row["tokens_per_second"] == sorted(row["runs"])[1]

    prompts = [tuple(request["prompt"]) for request in mock.requests]
    assert all(len(prompt) == 50 and min(prompt) >= 100 and max(prompt) <= 199 for prompt in prompts)
    assert len({prompt[:5] for prompt in prompts}) == 9
    bodies = [prompt[5:] for prompt in prompts]
    assert bodies[:3] == bodies[3:6]
    assert len(set(bodies)) == 6
    assert mock.requests[0].items() >= {"temperature": 1, "top_k": 40, "ignore_eos": True, "stream": True}.items()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda request: llama_events(request, 10), "10 tokens, not 48"),
        (lambda request: llama_events(request)[:-1], "stopped before its end"),
        (lambda request: llama_events(request)[-1], "stream of events"),
        (lambda _: {"error": {"message": "stray\x1b byte"}}, "answered 500: stray"),
    ],
)
def test_a_bad_reply_gives_no_rate_and_spoils_no_other_workload(mock, reply, cause):
    mock.reply = lambda request: reply(request) if request["max_tokens"] == 48 else llama_events(request)
    result = run_minke("bench", *mock.flags, "--workload", "batch:3", "prefill:9", "--json")
    assert result.returncode == 1
    assert cause in result.stderr
    assert "\x1b" not in result.stderr
    failed, fine = json.loads(result.stdout)["results"]
    assert failed.keys() == {"workload", "server", "error"}
    assert "tokens_per_second" in fine


def test_a_silent_server_is_given_up_on(mock):
    released = threading.Event()
    mock.reply = lambda _: released.wait(60) and []
    (row,) = bench(*mock.flags, "--workload", "prefill:9", "--timeout", 2, status=1)["results"]
    released.set()
    assert "--timeout" in row["error"]


def test_bad_flags_are_refused(mock, tmp_path):
    for flags, cause in [
        ([], "--model MODEL or --url URL"),
        (mock.flags[:2], "--api-key"),
        ([*mock.flags, "--quantization", "w8a8_int8"], "need --model"),
        ([*mock.flags, "--workload", "decode"], "'decode' is not a workload"),
        ([*mock.flags, "--workload", "batch:0"], "from 1 to 256"),
        ([*mock.flags, "--repeats", "0"], "--repeats"),
        ([*mock.flags, "--json=1"], "takes no value"),
        ([*mock.flags, "--token-range", "5-5"], "--token-range"),
        ([*mock.flags, "--token-range", "0-200"], "only 200 tokens"),
        (["--model", tmp_path], "config.json"),
        (["--model", tmp_path, "--colour"], "--colour"),
    ]:
        result = run_minke("bench", *flags)
        assert (result.returncode, result.stdout) == (2, "")
        assert cause in result.stderr
    assert not mock.requests
