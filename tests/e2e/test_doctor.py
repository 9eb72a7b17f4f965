"""minke doctor, and planning from the facts that it writes."""

import gzip
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.server import MINKE, REPOSITORY, Server, plan, refusal, run_minke

MODEL = REPOSITORY / "benchmarks/models/moe"
CHECKS = "cpu cores memory numa huge-pages swap bandwidth storage gpu rdma peer-memory locked-memory"


def diagnose(log):
    result = run_minke("doctor", "--log", "-", "--json", input=log)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def examined(tmp_path_factory):
    """The report of this host with two unequal GPUs, and the folder that served as its download cache."""
    tools, cache = tmp_path_factory.mktemp("tools"), tmp_path_factory.mktemp("cache")
    smi = tools / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho 'NVIDIA L20, 570.86, 49140'\necho 'NVIDIA L20, 570.86, 46068'\n")
    smi.chmod(0o755)
    result = run_minke("doctor", "--json", env={"PATH": f"{tools}:{os.environ['PATH']}", "HF_HUB_CACHE": cache / "hub"})
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), cache


def test_the_host_is_checked_and_no_file_is_left(examined):
    report, cache = examined
    messages = {finding["check"]: finding["message"] for finding in report["findings"]}
    assert list(messages) == CHECKS.split()
    assert all(finding["fix"] for finding in report["findings"] if finding["verdict"] != "ok")
    assert re.match(f"{cache} gives one reader [0-9]+ MB/s", messages["storage"])
    assert not list(cache.iterdir())
    assert [gpu["memory_bytes"] >> 20 for gpu in report["gpus"] if gpu["vendor"] == "NVIDIA"] == [49140, 46068]
    assert "differ in size" in messages["gpu"]
    assert report["memory_bandwidth"] > 0


def test_this_hosts_facts_give_this_hosts_plan(examined, tmp_path):
    facts = tmp_path / "host.json"
    facts.write_text(json.dumps(examined[0]))
    flags = ["--context-length", 512, "--max-total-tokens", 512]
    direct, described = plan(MODEL, *flags), plan(MODEL, *flags, "--host-facts", facts)
    assert described["backend"] == direct["backend"]
    assert described["host"]["planned_bytes"] == direct["host"]["planned_bytes"]


def test_a_plan_is_made_for_kernels_that_need_not_run_here(tmp_path):
    facts = tmp_path / "host.json"
    nodes = [{"index": index, "cores": 52} for index in (0, 1)]
    host = {"cores": 104, "system_available_bytes": 1e12, "instruction_sets": ["amx", "avx2"], "nodes": nodes}
    facts.write_text(json.dumps(host))
    assert "amx kernels, 104 threads in 2 pools" in plan(MODEL, f"--host-facts={facts}")["backend"]
    assert plan(MODEL, "--host-facts", facts, "--cpu-isa", "avx512")["problems"][0]["code"] == "device"
    facts.write_text(json.dumps(host | {"system_available_bytes": 1e8}))
    assert plan(MODEL, "--host-facts", facts)["problems"][0]["code"] == "memory"
    assert "absent.json" in plan(MODEL, "--host-facts", tmp_path / "absent.json")["problems"][0]["message"]


def test_the_reported_segfault_is_named_and_its_noise_is_not(shared_data):
    text = run_minke("doctor", "--log", shared_data / "logs/a-segfault.log").stdout
    assert text.startswith("found: Segmentation fault (signal 11), on rank 0, while capturing graphs.\n")
    assert "cause: Not established" in text
    assert "TCPStore" not in text


def test_minkes_own_refusal_is_quoted():
    log = refusal(MODEL, "--context-length", 10**8)
    failure = diagnose(log)["failures"][0]
    assert f"error: {failure['cause']}\n  fix: {failure['fix']}\n" in log


def test_minkes_log_shows_nothing_until_it_crashes(tiny_llama):
    with Server(tiny_llama, status=-signal.SIGSEGV) as server:
        assert diagnose(server.log()) == {"recognised": False, "failures": [], "follow_on_lines": 0}
        assert "No failure was recognised" in run_minke("doctor", "--log", "-", input=server.log()).stdout
        server.process.send_signal(signal.SIGSEGV)
        server.process.wait(timeout=30)
    [failure] = diagnose(server.log())["failures"]
    assert (failure["id"], failure["during"]) == ("minke-signal", "while serving")


def test_memory_does_not_grow_with_a_log_that_has_no_newline():
    with subprocess.Popen([MINKE, "doctor", "--log", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as doctor:
        peaks = []
        for mebibytes in (1, 64):
            doctor.stdin.write(b"word " * (mebibytes * 2**20 // 5))
            peaks.append(int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{doctor.pid}/status").read_text())[1]))
        assert b"ran out of memory" in doctor.communicate(b"CUDA out of memory")[0]
    assert peaks[1] - peaks[0] < 1024


def test_what_cannot_be_read_is_refused(tmp_path):
    packed = tmp_path / "log.gz"
    packed.write_bytes(gzip.compress(b"Killed\n"))
    for flags, words in [
        (["--log", packed], "zcat"),
        (["--log", tmp_path], "Is a directory"),
        (["--log", tmp_path / "absent"], "No such file"),
        (["--model", tmp_path / "absent"], "neither a file"),
        (["--logs"], "not a flag"),
    ]:
        result = run_minke("doctor", *flags)
        assert (result.returncode, result.stdout) == (2, "")
        assert words in result.stderr


def test_the_docs_list_every_signature():
    tables = "".join(path.read_text() for path in (REPOSITORY / "src/doctor/log").glob("*signatures.cpp"))
    page = (REPOSITORY / "docs/troubleshooting.md").read_text()
    assert {name for name in re.findall(r'\.id = "(.+?)"', tables) + CHECKS.split() if f"`{name}`" not in page} == set()
