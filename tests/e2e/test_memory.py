"""The plan against the peak that the kernel reports."""

import json
import re
from pathlib import Path

import pytest
from support.server import Server, plan


def dummy(**config):
    return ["--load-format", "dummy", "--json-model-override-args", json.dumps(config)]


def peak_bytes(server):
    return int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("tiny_llama", []),
        ("tiny_llama", ["--context-length", 32, "--device", "reference", *dummy(vocab_size=20000)]),
        ("tiny_llama", ["--context-length", 256, "--kt-cpuinfer", 4, *dummy(hidden_size=768, intermediate_size=8192)]),
        ("real_model", ["--context-length", 64, "--quantization", "w8a8_int8"]),
    ],
    ids=["tiny", "reference", "wide", "real-int8"],
)
def test_the_peak_under_a_full_pool_is_within_a_tenth_of_the_plan(request, model, flags):
    folder = request.getfixturevalue(model)
    report = plan(folder, *flags)
    context, pool = report["limits"]["context"], report["limits"]["pool_tokens"]
    with Server(folder, *flags) as server:
        prompts = [[5 + slot] * (context - 8) for slot in range(pool // context)]
        replies = server.generate(input_ids=prompts, sampling_params={"max_new_tokens": 8, "ignore_eos": True})
        assert [len(reply["output_ids"]) for reply in replies] == [8] * len(prompts)
        assert peak_bytes(server) == pytest.approx(report["host"]["planned_bytes"], rel=0.1)
