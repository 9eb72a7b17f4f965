"""`minke plan` against `minke serve`, over random flags, checkpoints and memory limits."""

import random
import time

import pytest
from support import ktransformers, quantised
from support.checkpoints import ARCHITECTURES, make_checkpoint
from support.faults import in_cgroup, peak_bytes
from support.gguf_files import Conversion, Type
from support.mtp import make_mtp_checkpoint
from support.server import Server, dummy, plan, refusal

MIB = 2**20
# Resident code varies by 2 MiB with the state of the page cache, so the models must weigh well more than that.
LARGE = {"vocab_size": 60000, "tie_word_embeddings": False}
# Each is given with this chance, and takes one of these values.
FLAGS = {
    "--max-total-tokens": (0.4, [16, 100, 512, "4k", "400k"]),
    "--chunked-prefill-size": (0.5, [-1, 1, 7, 64, 4096]),
    "--dtype": (0.3, ["float32", "bfloat16", "half"]),
    "--quantization": (0.4, ["w8a8_int8", "w4a8"]),
    "--kv-cache-dtype": (0.3, ["bf16", "int16", "int8", "fp8_e4m3"]),
    "--speculative-algorithm": (0.25, ["NEXTN", "NGRAM"]),
    "--speculative-num-steps": (0.1, [1, 7]),
    "--kt-cpuinfer": (0.5, [1, 2, 3]),
    "--kt-threadpool-count": (0.3, [1, 2]),
    "--cpu-isa": (0.1, ["portable", "avx2", "avx512", "amx"]),
    "--disable-radix-cache": (0.2, [None]),
    "--enable-deterministic-inference": (0.2, [None]),
    "--skip-tokenizer-init": (0.2, [None]),
    "--mem-fraction-static": (0.1, [0.5]),
    "--tp": (0.05, [1, 2]),
}


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """Each is a model and the flags that go with it."""
    new = tmp_path_factory.mktemp
    plain = {name: make_checkpoint(new(name), name, **LARGE) for name in ARCHITECTURES}
    sizes = {"hidden_size": 256, "moe_intermediate_size": 256, "num_experts": 3, "mlp_only_layers": []}
    even = make_checkpoint(new("even"), "qwen3_moe", "float32", **sizes, **LARGE | {"vocab_size": 16000})
    exports = [write(plain["deepseek_v3"], new("export")) for write in [quantised.fp8_block, quantised.modelslim]]
    exports.append(ktransformers.convert(quantised.Export(even, even), new("experts"), bits=4, parts=2))
    gguf = Conversion(even, new("gguf") / "weights", [Type.Q4_K, Type.Q6_K]).write(new("gguf") / "model.gguf")
    return [
        *([model] for model in [*plain.values(), gguf]),
        *([export.folder, *export.flags] for export in exports),
        [make_mtp_checkpoint(new("mtp"), **LARGE), "--speculative-algorithm", "NEXTN"],
        [plain["qwen3_moe"], "--speculative-algorithm", "STANDALONE", "--speculative-draft-model-path", plain["qwen3"]],
    ]


def draw_flags(draw):
    # The more slots, the shorter the context, since all of them are filled.
    slots = draw.choice([1, 2, 3, 8, None])
    context = draw.choice({1: [None, 300, 4096], None: [17, 24, 32]}.get(slots, [17, 64, 200]))
    flags = ["--max-running-requests", slots] if slots else []
    flags += ["--context-length", context] if context else []
    for flag, (chance, values) in FLAGS.items():
        if draw.random() < chance:
            flags += [word for word in [flag, draw.choice(values)] if word is not None]
    if draw.random() < 0.25:
        flags += dummy(vocab_size=draw.choice([70000, 10**5, 10**6]))
    return flags


def fill_every_slot(server, limits):
    prompts = [[3 + slot] * (limits["context"] - 8) for slot in range(limits["running_requests"])]
    replies = server.generate(input_ids=prompts, sampling_params={"max_new_tokens": 8, "ignore_eos": True})
    assert [len(reply["output_ids"]) for reply in replies] == [8] * len(prompts)


def test_no_checkpoint_is_refused_for_its_own_sake(checkpoints):
    for checkpoint in checkpoints:
        assert plan(*checkpoint)["problems"] == []


@pytest.mark.parametrize("seed", range(210))
def test_serve_does_what_the_plan_says(checkpoints, tmp_path, seed):
    draw = random.Random(seed)
    folder, *flags = draw.choice(checkpoints) + draw_flags(draw)
    env = in_cgroup(tmp_path, draw.randrange(64 * MIB, 176 * MIB))
    report = plan(folder, *flags, env=env)
    if not report["ok"]:
        start = time.monotonic()
        words = refusal(folder, *flags, env=env)
        assert time.monotonic() - start < 1
        assert all(problem["message"] in words and problem["fix"] in words for problem in report["problems"])
        return
    with Server(folder, *flags, env=env) as server:
        assert all(note in server.log() for note in report["notes"])
        assert server.client.get("/server_info").json()["max_total_num_tokens"] == report["limits"]["pool_tokens"]
        fill_every_slot(server, report["limits"])
        assert report["host"]["planned_bytes"] <= report["host"]["available_bytes"]
        assert 0.9 <= peak_bytes(server) / report["host"]["planned_bytes"] <= 1.03
