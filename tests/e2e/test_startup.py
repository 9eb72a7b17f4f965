"""Refusals before loading, the limits that start-up states, and stopping."""

import json
import os
import shutil
import signal
import socket
import time

import psutil
import pytest
from safetensors.torch import load_file, save_file
from support.server import Server, plan, refusal, run_minke

SHARD = "model-00002-of-00003.safetensors"
HUGE = json.dumps({"hidden_size": 60000, "intermediate_size": 600000, "num_hidden_layers": 500})


def remove(name):
    return lambda folder: (folder / name).unlink()


def replace(name, text):
    return lambda folder: (folder / name).write_text(text)


def cut_a_byte(folder):
    os.truncate(folder / SHARD, (folder / SHARD).stat().st_size - 1)


def override(**keys):
    return ["--json-model-override-args", json.dumps(keys)]


REFUSALS = {
    "missing shard": (remove(SHARD), [], f"{SHARD} is missing"),
    "truncated shard": (cut_a_byte, [], f"{SHARD} is truncated"),
    "pointer": (replace(SHARD, "version https://git-lfs.github.com/spec/v1\n"), [], f"{SHARD} is a Git LFS pointer"),
    "missing index": (remove("model.safetensors.index.json"), [], "model.safetensors.index.json"),
    "missing config": (remove("config.json"), [], "has no config.json"),
    "broken config": (replace("config.json", "{"), [], "config.json is not valid JSON"),
    "broken defaults": (replace("generation_config.json", '{"top_p": 7}'), [], "top_p in generation_config.json"),
    "missing tokenizer": (remove("tokenizer.json"), [], "has no tokenizer.json"),
    "missing template": (None, ["--chat-template", "absent.jinja"], "absent.jinja"),
    "other shape": (None, override(intermediate_size=212), "but config.json calls for"),
    "other depth": (None, override(num_hidden_layers=2), "model.layers.2."),
    "other architecture": (None, override(architectures=["BertModel"]), "BertModel"),
    "long context": (None, ["--context-length", 4096], "4096 is more than the 2048"),
    "too large": (None, ["--load-format", "dummy", "--json-model-override-args", HUGE], "TiB of RAM and this"),
    "no such device": (None, ["--device", "cuda"], "cuda is not supported"),
    "bad default": (None, ["--preferred-sampling-params", '{"top_p": 7}'], "top_p"),
}


@pytest.mark.parametrize(("damage", "flags", "words"), REFUSALS.values(), ids=REFUSALS)
def test_serve_and_plan_refuse_alike(sharded_llama, tmp_path, damage, flags, words):
    folder = shutil.copytree(sharded_llama, tmp_path / "model")
    if damage:
        damage(folder)
    [problem] = plan(folder, *flags)["problems"]
    assert words in problem["message"]
    assert words in refusal(folder, *flags)


def test_a_path_that_is_no_folder_is_refused(tiny_llama, tmp_path):
    assert "is neither a folder nor" in refusal(tmp_path / "absent")
    assert "is a file" in refusal(tiny_llama / "config.json")


def test_a_taken_port_is_found_before_loading(tiny_llama):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in refusal(tiny_llama, "--port", port)


def test_a_model_that_cannot_take_a_step_is_never_reported_ready(tiny_llama, tmp_path):
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    tensors = load_file(tiny_llama / "model.safetensors")
    tensors["model.norm.weight"] = tensors["model.norm.weight"] * float("nan")
    save_file(tensors, folder / "model.safetensors")
    result = run_minke("serve", folder, "--port", 0)
    assert result.returncode == 1
    assert "error: The model failed its first steps" in result.stderr


def test_a_small_pool_limits_the_context_openly(tiny_llama):
    with Server(tiny_llama, "--max-total-tokens", 256, "--context-length", 2048) as server:
        assert "The context is 256 tokens, not 2048" in server.log()
        assert server.client.get("/v1/models").json()["data"][0]["max_model_len"] == 256
        reply = server.generate(input_ids=[7] * 248, sampling_params={"max_new_tokens": 8, "ignore_eos": True})
        assert len(reply["output_ids"]) == 8


def test_the_only_socket_is_the_announced_one_on_loopback(tiny_llama):
    with Server(tiny_llama) as server:
        process = psutil.Process(server.process.pid)
        bound = [tuple(found.laddr) for found in process.net_connections("all") if found.laddr]
        assert bound == [("127.0.0.1", server.port)]
        assert process.children() == []


def test_the_tokenizer_may_be_elsewhere_or_absent(tiny_llama, tmp_path):
    for name in ["config.json", "model.safetensors"]:
        shutil.copy(tiny_llama / name, tmp_path)
    greedy = {"max_new_tokens": 4, "temperature": 0}
    with Server(tmp_path, "--tokenizer-path", tiny_llama) as server:
        ids = server.client.post("/tokenize", json={"prompt": "The whale"}).json()["tokens"]
        expected = server.generate(text="The whale", sampling_params=greedy)["output_ids"]
    with Server(tmp_path, "--skip-tokenizer-init") as server:
        assert server.generate(input_ids=ids, sampling_params=greedy)["output_ids"] == expected


def test_mistyped_special_tokens_are_named(tiny_llama, tmp_path):
    assert plan(tiny_llama)["notes"] == []
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    (folder / "generation_config.json").write_text('{"eos_token_id": [2, 99999]}')
    (folder / "tokenizer_config.json").write_text('{"bos_token": "<|begin|> ", "eos_token": "<|IM_END|>"}')
    bos, eos, end = plan(folder)["notes"]
    assert "bos_token '<|begin|> ' is not a token" in bos
    assert "eos_token '<|IM_END|>' is not a token" in eos
    assert "end token 99999" in end

    (folder / "tokenizer_config.json").write_text('{"add_bos_token": "true"}')
    assert "add_bos_token in tokenizer_config.json must be true or false" in refusal(folder)


def test_one_allowed_cpu_gives_one_thread(tiny_llama):
    cpu = min(os.sched_getaffinity(0))
    assert "1 thread" in plan(tiny_llama, preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))["backend"]


def test_an_idle_server_lets_its_threads_sleep(tiny_llama):
    with Server(tiny_llama, "--kt-cpuinfer", 4) as server:
        server.generate(input_ids=list(range(100)))
        process = psutil.Process(server.process.pid)
        time.sleep(0.3)
        before = sum(process.cpu_times()[:2])
        time.sleep(1)
        assert sum(process.cpu_times()[:2]) - before < 0.05


def stop_while_streaming(model, tokens, signals, *flags):
    """Signals a server once a stream has begun, and returns how that stream ended."""
    body = {"input_ids": [7], "stream": True, "sampling_params": {"max_new_tokens": tokens, "ignore_eos": True}}
    slow = ["--device", "reference", "--incremental-streaming-output", *override(max_position_embeddings=32768)]
    with Server(model, *slow, *flags) as server, server.client.stream("POST", "/generate", json=body) as reply:
        events = (line.removeprefix("data: ") for line in reply.iter_lines() if line)
        next(events)
        for number in signals:
            server.process.send_signal(number)
            server.wait_for_log("Stopping")
        *_, last, done = events
        assert done == "[DONE]"
        assert server.process.wait(timeout=10) == 0
    return json.loads(last)["meta_info"]["finish_reason"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_requests_finish(tiny_llama, number):
    assert stop_while_streaming(tiny_llama, 500, [number]) == {"type": "length", "length": 500}


def test_the_drain_has_a_deadline(tiny_llama):
    assert stop_while_streaming(tiny_llama, 30000, [signal.SIGTERM], "--drain-timeout", 0.2)["type"] == "abort"


def test_a_second_signal_ends_the_drain(tiny_llama):
    assert stop_while_streaming(tiny_llama, 30000, [signal.SIGTERM] * 2, "--drain-timeout", 600)["type"] == "abort"
