"""Hosts with fewer instructions, CPUs, memory or rights than minke would like."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.faults import PRELOAD, in_cgroup, peak_bytes
from support.server import MINKE, Server, dummy, plan, refusal

MIB = 2**20
INSTRUCTION_SETS = ["amx", "avx512-vnni", "avx512", "avx-vnni", "avx2", "portable"]
# Functions that run only after the CPU has been asked.
DISPATCHED = re.compile(r"N_AVX[23]|cpu::amx::|bench::.*(int8|float)_(avx|fma)")
GREEDY = {"max_new_tokens": 8, "temperature": 0, "ignore_eos": True}
needs_two_cpus = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_forced_kernels_serve_or_are_refused(tiny_llama, isa):
    if plan(tiny_llama, "--cpu-isa", isa)["ok"]:
        with Server(tiny_llama, "--cpu-isa", isa) as server:
            assert f"{isa} kernels" in server.log()
    else:
        assert f"This CPU cannot run the {isa} kernels" in refusal(tiny_llama, "--cpu-isa", isa)


def test_only_dispatched_kernels_hold_avx_instructions():
    functions = subprocess.check_output(["objdump", "-dC", "--no-show-raw-insn", MINKE], text=True).split("\n\n")
    vector = re.compile(r":\t(?:v[a-z]|tdp|tile|\{vex\})")
    names = [function.partition("\n")[0] for function in functions if vector.search(function)]
    assert names
    assert [name for name in names if not DISPATCHED.search(name)] == []


def test_cuda_is_refused_with_the_cpu_as_the_fix(tiny_llama):
    assert re.search("fix: .*--device cpu", refusal(tiny_llama, "--device", "cuda"))


def test_a_quota_of_one_cpu_gives_one_thread_and_more_get_a_warning(tiny_llama, tmp_path):
    env = in_cgroup(tmp_path, cpu="100000 100000")
    with Server(tiny_llama, env=env) as server:
        assert "1 thread)" in server.log()
        expected = server.generate(input_ids=[5, 6, 7], sampling_params=GREEDY)["output_ids"]
    with Server(tiny_llama, "--kt-cpuinfer", 16, env=env) as server:
        assert "warning: --kt-cpuinfer 16 is more than" in server.log()
        assert server.generate(input_ids=[5, 6, 7], sampling_params=GREEDY)["output_ids"] == expected


@needs_two_cpus
def test_pools_skip_nodes_without_cpus_and_survive_denied_placement(tiny_llama):
    # Each package has a second node that is only memory, so the CPUs are on nodes 0 and 2.
    env = PRELOAD | {"HWLOC_SYNTHETIC": "pack:2 [numa] [numa] core:1 pu:1", "FAULT_DENY_NUMA": 1}
    host = plan(tiny_llama, "--kt-cpuinfer", 2, env=env)["host"]
    assert [(pool["node"], pool["threads"]) for pool in host["pools"]] == [(0, 1), (2, 1)]
    assert sum(pool["weights_bytes"] for pool in host["pools"]) == host["weights_bytes"]
    with Server(tiny_llama, "--kt-cpuinfer", 2, env=env) as server:
        assert len(server.generate(input_ids=[5, 6, 7], sampling_params=GREEDY)["output_ids"]) == 8
    assert server.log().count("warning: The system denied placing weights") == 1


@pytest.mark.parametrize("pools", [1, 2])
def test_weights_are_held_once_whatever_the_pools(tiny_llama, tmp_path, pools):
    flags = ["--kt-cpuinfer", 2, "--kt-threadpool-count", pools, "--context-length", 64, *dummy(vocab_size=200_000)]
    host = plan(tiny_llama, *flags)["host"]
    assert host["weights_bytes"] > host["planned_bytes"] / 2
    with Server(tiny_llama, *flags) as server:
        server.generate(input_ids=[5] * 56, sampling_params=GREEDY)
        assert 0.9 <= peak_bytes(server) / host["planned_bytes"] <= 1.03
    words = refusal(tiny_llama, *flags, env=in_cgroup(tmp_path, 128 * MIB))
    assert float(re.search(r"needs (\S+) MiB of RAM", words)[1]) == pytest.approx(host["planned_bytes"] / MIB, rel=0.02)
    assert "may use 96.0 MiB (cgroup limit 128.0 MiB)" in words


def test_default_flags_fit_a_cgroup_limit_with_the_cache_full(tiny_llama, tmp_path):
    flags = dummy(max_position_embeddings=2**20, head_dim=1024, num_key_value_heads=6, num_hidden_layers=16)
    env = in_cgroup(tmp_path, 512 * MIB)
    report = plan(tiny_llama, *flags, env=env)
    assert report["host"]["limited_by"] == "cgroup"
    with Server(tiny_llama, *flags, env=env) as server:
        assert re.search(r"The context is \d+ tokens, not 1048576, because this container may use", server.log())
        for first in range(report["limits"]["pool_tokens"] // 64 + 2):
            server.generate(input_ids=[first] * 64, sampling_params={"max_new_tokens": 1})
        assert peak_bytes(server) <= 1.03 * report["host"]["planned_bytes"] < 512 * MIB


def test_scratch_is_planned_first_and_the_pool_takes_the_rest(tiny_llama, tmp_path):
    env = in_cgroup(tmp_path, 128 * MIB)
    modest, greedy = (plan(tiny_llama, "--max-total-tokens", tokens, env=env) for tokens in ["4Ki", "400k"])
    assert greedy["ok"]
    assert greedy["host"]["scratch_bytes"] == modest["host"]["scratch_bytes"]
    assert 0.99 <= greedy["host"]["planned_bytes"] / greedy["host"]["available_bytes"] <= 1
    assert f"The KV pool holds {greedy['limits']['pool_tokens']} tokens, not 400000" in greedy["notes"][0]


def test_requests_cannot_take_more_memory_than_the_limit_leaves(tiny_llama, tmp_path):
    limit = 128 * MIB
    with Server(tiny_llama, "--max-total-tokens", "400k", env=in_cgroup(tmp_path, limit)) as server:

        def post(**body):
            return server.client.post("/generate", json=body)

        wide = {"return_logprob": True, "logprob_start_len": 0, "top_logprobs_num": 300}
        for reply in [
            post(text="whale " * 2_000_000),
            post(input_ids=[7] * 1_000_000),
            post(input_ids=[7], padding=[{}] * 500_000),
            post(input_ids=[7] * 2000, sampling_params={"max_new_tokens": 1}, **wide),
            post(input_ids=[7], sampling_params={"max_new_tokens": 2000, "ignore_eos": True}, **wide),
        ]:
            assert reply.status_code == 413, reply.text

        scored = {"input_ids": [7] * 120, "sampling_params": {"max_new_tokens": 30, "ignore_eos": True}, **wide}
        with ThreadPoolExecutor(8) as clients:
            statuses = set(clients.map(lambda _: post(**scored).status_code, range(8)))
        assert statuses == {200, 503}
        assert post(**scored).status_code == 200
        assert peak_bytes(server) < limit
