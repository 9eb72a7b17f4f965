"""`minke plan` on published configs, judged by transformers' own count of their parameters."""

import json
import math
import shutil
import socket

import pytest
import torch
from support.server import plan, run_minke
from transformers import AutoConfig, AutoModelForCausalLM

SUPPORTED = [
    "DeepSeek-V2-Lite",
    "DeepSeek-V3",
    "DeepSeek-V3.2",
    "GLM-5-FP8",
    "Kimi-K2-Instruct",
    "Kimi-K2.5",
    "Meta-Llama-3.1-8B",
    "Qwen2.5-7B-Instruct",
    "Qwen3-0.6B",
    "Qwen3-235B-A22B",
    "Qwen3-30B-A3B",
    "Qwen3-8B",
]
OTHER_ARCHITECTURES = [
    "DeepSeek-V4-Flash",
    "MiniMax-M2.5",
    "Qwen3.5-397B-A17B",
]
STORED_IN_FP8 = ["DeepSeek-R1", "DeepSeek-V3", "DeepSeek-V3.1", "Kimi-K2-Instruct", "Qwen3-30B-A3B-FP8"]
UNQUANTISED = ["--json-model-override-args", '{"quantization_config": null}']
PARTS = ["weights_bytes", "kv_pool_bytes", "scratch_bytes", "tokenizer_bytes", "process_bytes", "requests_bytes"]


def count_parameters(folder):
    settings = json.loads((folder / "config.json").read_text())
    settings = settings.get("text_config", settings)
    config = AutoConfig.for_model(settings.pop("model_type").replace("kimi_k2", "deepseek_v3"), **settings)
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config, trust_remote_code=False).num_parameters()


def problems_by_code(report):
    return {problem["code"]: problem for problem in report["problems"]}


@pytest.mark.parametrize("name", SUPPORTED)
def test_weights_take_what_their_parameters_need(shared_data, name):
    folder = shared_data / "configs" / name
    parameters = count_parameters(folder)
    for flags, least, most in [([], 2, 2.02), (["--quantization", "w8a8_int8"], 1, 1.2)]:
        report = plan(folder, "--load-format", "dummy", "--skip-tokenizer-init", *UNQUANTISED, *flags)
        host = report["host"]
        assert least <= host["weights_bytes"] / parameters <= most
        assert host["weights_bytes"] == sum(kind["bytes"] for kind in host["weights"])
        assert host["planned_bytes"] == sum(host[part] for part in PARTS)
        assert report["ok"] == (host["planned_bytes"] <= host["available_bytes"])
        assert set(problems_by_code(report)) <= {"memory"}


@pytest.mark.parametrize("name", OTHER_ARCHITECTURES)
def test_other_architectures_are_refused_by_name(shared_data, name):
    folder = shared_data / "configs" / name
    architecture = json.loads((folder / "config.json").read_text())["architectures"][0]
    assert architecture in problems_by_code(plan(folder))["model"]["message"]


@pytest.mark.parametrize("name", STORED_IN_FP8)
def test_fp8_checkpoints_are_sized_from_their_config(shared_data, name):
    folder = shared_data / "configs" / name
    report, unquantised = plan(folder), plan(folder, *UNQUANTISED)
    assert set(problems_by_code(report)) <= {"memory"}
    assert 0.5 < report["host"]["weights_bytes"] / unquantised["host"]["weights_bytes"] < 0.55


def test_a_config_alone_gives_the_plan_of_the_whole_checkpoint(tiny_llama, tmp_path):
    text = (tiny_llama / "config.json").read_text()
    (tmp_path / "config.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    alone, whole = plan(tmp_path), plan(tiny_llama, "--skip-tokenizer-init")
    assert alone["ok"]
    assert "config.json alone" in alone["notes"][0]
    assert alone["host"]["planned_bytes"] == whole["host"]["planned_bytes"]


@pytest.mark.parametrize("name", ["Qwen3-8B", "DeepSeek-V3.2"])
def test_an_8_bit_cache_takes_half_the_memory(shared_data, name):
    def token_bytes(*flags):
        report = plan(
            shared_data / "configs" / name, "--load-format", "dummy", "--skip-tokenizer-init", *UNQUANTISED, *flags
        )
        return report["host"]["kv_pool_bytes"] / report["limits"]["pool_tokens"]

    for spelling in ["int8", "fp8_e4m3", "fp8_e5m2"]:
        assert 0.5 < token_bytes("--kv-cache-dtype", spelling) / token_bytes() < 0.52


def test_every_problem_is_reported_at_once(tiny_llama, tmp_path):
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    (folder / "tokenizer.json").write_text("{")
    (folder / "model.safetensors").write_bytes(b"")
    report = plan(folder, "--context-length", "4k", "--cpu-isa", "mmx")
    assert set(problems_by_code(report)) == {"device", "context", "weights", "tokenizer"}


def test_the_readable_plan_gives_the_same_figures(tiny_llama):
    result = run_minke("plan", tiny_llama, "--max-total-tokens", 256)
    total = plan(tiny_llama, "--max-total-tokens", 256)["host"]["planned_bytes"]
    assert result.returncode == 0
    rows = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines() if line}
    assert rows["Total"] == [f"{total / 2**20:.1f}", "MiB"]
    assert "note: The context is 256 tokens, not 2048" in result.stdout


def test_the_speed_is_the_bandwidth_over_the_bytes_of_a_step(tiny_llama, tmp_path):
    facts = {"cores": 8, "system_available_bytes": 2**34, "instruction_sets": ["avx2"], "memory_bandwidth": 1e11}
    (tmp_path / "host.json").write_text(json.dumps(facts))
    report = plan(tiny_llama, "--host-facts", tmp_path / "host.json")
    host, (short, long, batch) = report["host"], report["speed"]["decode"]
    matrices = sum(kind["bytes"] for kind in host["weights"] if kind["kind"] not in {"embedding", "norms"})
    position = host["kv_pool_bytes"] / report["limits"]["pool_tokens"]
    for row, shape in [(short, (1, 1024)), (long, (1, 2048)), (batch, (8, 1024))]:
        assert (row["requests"], row["context"]) == shape
        assert row["tokens_per_second"] == pytest.approx(shape[0] * 1e11 / (matrices + math.prod(shape) * position))
    assert plan(tiny_llama)["speed"]["memory_bandwidth"] > 0


def test_a_taken_port_is_noted(tiny_llama):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        report = plan(tiny_llama, "--port", taken.getsockname()[1])
    assert report["ok"]
    assert "Address already in use" in report["notes"][0]
