"""What a server shows while it starts, and what it says when its engine or its storage fails."""

import os
import pty
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from itertools import takewhile

import pytest
from support.faults import PRELOAD, signal_engine_thread, with_proc_files, with_slow_reads
from support.server import MINKE, READY, Server, dummy, environment

LONG_CONTEXT = ["--json-model-override-args", '{"max_position_embeddings": 32768}']
SLOW_ENGINE = ["--device", "reference", "--incremental-streaming-output", *LONG_CONTEXT]


def wait_for_stage(server, stage):
    deadline = time.monotonic() + 30
    while (reply := server.client.get("/health")).json()["stage"] != stage:
        assert reply.status_code == 503
        assert time.monotonic() < deadline, reply.text
        time.sleep(0.02)
    return reply


@contextmanager
def endless_stream(server):
    body = {"input_ids": [7], "stream": True, "sampling_params": {"max_new_tokens": 30000, "ignore_eos": True}}
    with server.client.stream("POST", "/generate", json=body) as reply:
        events = (line.removeprefix("data: ") for line in reply.iter_lines() if line)
        next(events)
        yield events


def test_a_slow_start_shows_its_stage_and_blames_storage(tiny_llama, tmp_path):
    env = with_slow_reads(tmp_path / "delay", 250)
    with Server(tiny_llama, "--api-key", "key", "--watchdog-timeout", 1, env=env, wait=False) as server:
        assert wait_for_stage(server, "planning").status_code == 503
        assert server.client.get("/liveness").status_code == 200
        server.wait_for_log(r"warning: Storage is slow: loading waits for it \d+% of the time")
        server.wait_for_log(r"Loading weights: \d+% of .*, .*/s, .* left")
        assert re.search(r"loading weights, \d+% of", wait_for_stage(server, "loading weights").json()["message"])
        assert server.client.get("/liveness").status_code == 200

        (tmp_path / "delay").unlink()
        server.wait_for_log(READY)
        assert [server.client.get(path).status_code for path in ["/health", "/liveness"]] == [200, 200]
    assert re.search(r"Started in \S+ s: planning \S+ s, loading weights \S+ s, warming up \S+ s", server.log())
    assert server.log().count("Storage is slow") == 1


def test_a_terminal_gets_a_bar(tiny_llama, tmp_path):
    screen, terminal = pty.openpty()
    env = environment(with_slow_reads(tmp_path / "delay", 20))
    with subprocess.Popen([MINKE, "serve", tiny_llama, "--port", "0"], env=env, stderr=terminal) as server:
        os.close(terminal)
        with open(screen) as lines:
            shown = "".join(takewhile(lambda line: READY not in line, lines))
        server.terminate()
    assert re.search(r"Loading weights \[#* +\] \d+% of .*, .*/s, .* left", shown)


def test_swapping_is_named_as_the_cause_of_a_slow_load(tiny_llama, tmp_path):
    env = with_slow_reads(tmp_path / "delay", 100) | with_proc_files(tmp_path, {"self/status": "VmSwap: 3145728 kB"})
    with Server(tiny_llama, "--kt-cpuinfer", 1, env=env, wait=False) as server:
        server.wait_for_log("warning: The system is swapping: 3.0 GiB of this process is on disk")
    assert "Storage is slow" not in server.log()


def test_storage_that_hangs_is_named_with_a_deadline(tiny_llama, tmp_path):
    env = with_slow_reads(tmp_path / "delay", 60_000)
    with Server(tiny_llama, "--soft-watchdog-timeout", 1, env=env, wait=False) as server:
        server.wait_for_log(r"Nothing has moved for 1 s while planning: storage .* gives up at 300 s")


def test_a_shard_that_shrinks_while_loading_is_named(tiny_llama, tmp_path):
    shard = shutil.copytree(tiny_llama, tmp_path / "model") / "model.safetensors"
    with Server(shard.parent, env=with_slow_reads(tmp_path / "delay", 100), wait=False, status=2) as server:
        wait_for_stage(server, "loading weights")
        os.truncate(shard, 1000)
        server.process.wait(timeout=30)
    assert f"error: {shard} shrank while it was being read." in server.log()


@pytest.mark.parametrize(("command", "stream", "status"), [("plan", "stdout", 1), ("serve", "stderr", 2)])
def test_output_to_a_full_disk_ends_in_a_status_and_not_a_signal(tiny_llama, command, stream, status):
    flags = ["--port", "0", "--context-length", "64" if command == "plan" else "1M"]
    with open("/dev/full", "w") as full:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: full}
        result = subprocess.run([MINKE, command, tiny_llama, *flags], text=True, timeout=30, **streams)
    assert result.returncode == status
    assert stream == "stderr" or "error: The output cannot be written: No space left on device." in result.stderr


def test_a_stuck_engine_fails_its_streams_and_health_and_exits(tiny_llama):
    flags = [*SLOW_ENGINE, "--watchdog-timeout", 2, "--soft-watchdog-timeout", 1]
    with Server(tiny_llama, *flags, env=PRELOAD, status=1) as server, endless_stream(server) as events:
        time.sleep(0.2)
        signal_engine_thread(server, signal.SIGUSR1)
        *_, last, done = events
        assert done == "[DONE]"
        assert "The engine has finished no op for 2 s" in last
        health = server.client.get("/health")
        assert (health.status_code, health.json()["stage"]) == (503, "failed")
        server.process.wait(timeout=10)
    assert re.search(r"warning: The engine has finished no op for 1 s .* gives up at 2 s", server.log())
    assert re.search(r"error: The engine has finished no op for 2 s while serving: it is stuck", server.log())


def test_neither_idling_nor_a_long_step_nor_a_suspension_trips_the_watchdog(tiny_llama):
    flags = [*SLOW_ENGINE, "--watchdog-timeout", 1, "--chunked-prefill-size", 512, "--drain-timeout", 0]
    with Server(tiny_llama, *flags, *dummy(num_hidden_layers=150), "--context-length", 512) as server:
        time.sleep(1.3)
        body = {"input_ids": [7] * 500, "stream": True, "sampling_params": {"max_new_tokens": 1}}
        with server.client.stream("POST", "/generate", json=body):
            for number in [signal.SIGSTOP, signal.SIGCONT]:
                server.process.send_signal(number)
                time.sleep(1.3)
            assert server.client.get("/health").status_code == 200
    assert "finished no op" not in server.log()


def test_a_fatal_signal_prints_the_stage_the_op_and_a_backtrace(tiny_llama):
    with Server(tiny_llama, *SLOW_ENGINE, status=-signal.SIGSEGV) as server:
        body = {"input_ids": [7] * 30000, "stream": True, "sampling_params": {"max_new_tokens": 1}}
        with server.client.stream("POST", "/generate", json=body):
            time.sleep(0.3)
            signal_engine_thread(server, signal.SIGSEGV)
            server.process.wait(timeout=30)
    assert re.search(r"error: minke got fatal signal 11 \(SIGSEGV\) while serving, in op \d+ \([a-z ]+\)", server.log())
    assert re.search(r"  at 0x\w+ minke::reference::Interpreter::", server.log())
