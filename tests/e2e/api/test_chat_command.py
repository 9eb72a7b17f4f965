"""`minke chat`, against a real server and against a mock that says what a test needs."""

import json
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from support.server import MINKE, run_minke


@pytest.fixture
def mock():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer("application/json", json.dumps({"data": [{"id": "mock"}]}))

        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.answer("text/event-stream", f"\ndata: {json.dumps(server.event)}\n\ndata: [DONE]\n\n")

        def answer(self, kind, body):
            self.send_response(200 if self.headers["Authorization"] == "Bearer key" else 401)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_url():
    """A port of the test's own, on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def test_it_remembers_turns_and_keeps_control_characters_from_the_terminal(mock, closed_url):
    reply = "a\x1b[2J\x07\r\x9b1m\té\n"
    mock.event = {"choices": [{"delta": {"content": reply}}]}
    flags = ["--url", mock.url + "/v1/", "--api-key=key", "--system", "Be brief.", "--temperature", 0.5]
    env = {"http_proxy": closed_url, "no_proxy": None, "NO_PROXY": None}
    result = run_minke("chat", *flags, input="one\r\n\ntwo\n/clear\nthree", env=env)
    assert (result.returncode, result.stdout, result.stderr) == (0, "a[2J1m\té\n\n" * 3, "")
    assert [[message["content"] for message in request["messages"]] for request in mock.requests] == [
        ["Be brief.", "one"],
        ["Be brief.", "one", reply, "two"],
        ["Be brief.", "three"],
    ]
    assert (mock.requests[0]["model"], mock.requests[0]["temperature"]) == ("mock", 0.5)


def test_it_says_what_is_wrong(mock, server, closed_url, tmp_path):
    mock.event = {"error": {"message": "out of order"}}
    for flags, status, cause in [
        (["--url", closed_url], 2, f"No server answers at {closed_url}"),
        (["--url", mock.url], 2, "--api-key"),
        (["--url", mock.url, "--temperature", "warm"], 2, "--temperature"),
        (["--url", mock.url, "--colour"], 2, "--colour"),
        (["--model", tmp_path], 2, "config.json"),
        (["--url", mock.url, "--api-key", "key"], 1, "out of order"),
        (["--url", server.url, "--max-tokens", 9999], 1, "context length"),
    ]:
        result = run_minke("chat", *flags, input="hi\n")
        assert result.returncode == status
        assert cause in result.stderr


@pytest.mark.parametrize("killed", [False, True])
def test_its_own_server_ends_with_it(tiny_llama, killed):
    command = [MINKE, "chat", "--model", tiny_llama, "--max-tokens", "3", "--", "--context-length", "64"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as chat:
        chat.stdin.write(b"hi\n")
        chat.stdin.flush()
        assert chat.stdout.readline()
        (child,) = psutil.Process(chat.pid).children()
        if killed:
            chat.kill()
        chat.communicate(timeout=30)
        assert killed or chat.returncode == 0
    _, alive = psutil.wait_procs([child], timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
