"""Runs the minke binary: one command to its end, or a server on a free loopback port."""

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

REPOSITORY = Path(__file__).resolve().parents[3]
MINKE = REPOSITORY / "build" / "minke"
READY = "The server is fired up and ready to roll!"


def environment(changes):
    """This process's variables with `changes` applied; None removes one."""
    return {name: str(value) for name, value in (os.environ | (changes or {})).items() if value is not None}


def run_minke(*args, env=None, timeout=120, **options):
    command = [MINKE, *map(str, args)]
    return subprocess.run(command, env=environment(env), capture_output=True, text=True, timeout=timeout, **options)


def dummy(**config):
    """The flags for random weights, in the shape of a config with these keys replaced."""
    return ["--load-format", "dummy", "--json-model-override-args", json.dumps(config)]


def plan(model, *flags, **options):
    """The report of `minke plan --json`."""
    result = run_minke("plan", "--model", model, "--port", 0, *flags, "--json", **options)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 2), result.stderr
    return report


def refusal(model, *flags, **options):
    """What `minke serve` prints as it refuses to start, which it must do before loading anything."""
    result = run_minke("serve", "--model", model, "--port", 0, *flags, timeout=30, **options)
    assert result.returncode == 2, result.stderr
    assert re.search("^error: ", result.stderr, re.MULTILINE), result.stderr
    assert "Loading" not in result.stderr
    return result.stderr


class Server:
    """`minke serve` as a context manager. With wait=False it is entered once it listens, which is before it loads."""

    def __init__(self, model, *flags, env=None, wait=True, status=0, program=(MINKE,)):
        self._command = [*program, "serve", "--model", str(model), "--port", "0", *map(str, flags)]
        self._env = environment(env)
        self._wait = wait
        self._status = status

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            self.port = int(self.wait_for_log(r"Listening on http://\S+:(\d+)")[1])
            if self._wait:
                self.wait_for_log(READY)
        except BaseException:
            self._stop()
            raise
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)
        return self

    def __exit__(self, kind, *_):
        self.client.close()
        status, log = self._stop()
        assert kind is not None or status == self._status, f"the server ended with status {status}:\n{log}"

    def _stop(self):
        self.process.terminate()
        try:
            self.process.wait(timeout=45)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._last_log = self.log()
        self._folder.cleanup()
        return self.process.returncode, self._last_log

    def log(self):
        """All that the server has printed, also after it has stopped."""
        return self._log.read_text(errors="replace") if self._log.exists() else self._last_log

    def wait_for_log(self, pattern, timeout=300):
        deadline = time.monotonic() + timeout
        while True:
            ended = self.process.poll() is not None
            if match := re.search(pattern, self.log()):
                return match
            assert not ended, f"the server ended with status {self.process.returncode}:\n{self.log()}"
            assert time.monotonic() < deadline, f"the server never printed {pattern!r}:\n{self.log()}"
            time.sleep(0.01)

    def generate(self, **body):
        """The reply of /generate, which must succeed."""
        reply = self.client.post("/generate", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()
