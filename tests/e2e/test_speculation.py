"""Drafts are the right ones, are accepted, and change no reply."""

import json
import shutil
import subprocess

import pytest
import torch
from support.checkpoints import make_checkpoint
from support.hub import MockHub, isolated_environment
from support.mtp import LAYER, TransformersMtp, export_layer, make_mtp_checkpoint, read, without_layer, write
from support.quantised import copy_with, fp8_block, read_tensors
from support.server import MINKE, Server, plan, refusal
from support.traffic import engine_state, flush, generation, random_ids, result, together

ALGORITHM = "--speculative-algorithm"
DRAFT = "--speculative-draft-model-path"
ALWAYS = "--disable-speculative-backoff"
PLAIN = ("--enable-deterministic-inference", "--skip-tokenizer-init", "--kt-cpuinfer", 1)
CROWDED = ("--max-total-tokens", 288, "--chunked-prefill-size", 37)

# Two tokens soon repeat themselves, and at this heat the shared noise makes a random draft agree with a random model.
TWO_TOKENS = {"7": 50, "8": 50}
HOT = {"temperature": 4, "sampling_seed": 3}
SHARED = random_ids(32, seed=1)
BODIES = [
    generation(random_ids(250, seed=2), 20),
    generation([*SHARED, 5], 150, **HOT),
    generation([*SHARED, 6], 150, logit_bias=TWO_TOKENS, frequency_penalty=0.3, repetition_penalty=1.01),
    generation(SHARED, 150, temperature=9, sampling_seed=4, top_k=30, presence_penalty=1, logit_bias=TWO_TOKENS),
    generation([3], 150, **HOT, logit_bias=TWO_TOKENS, ignore_eos=False, stop_token_ids=[8], min_new_tokens=22),
    generation([4], 150, temperature=4, sampling_seed=5, top_p=0.9),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_mtp_checkpoint(tmp_path_factory.mktemp("mtp"))


@pytest.fixture(scope="module")
def bare(model, tmp_path_factory):
    return without_layer(model, tmp_path_factory.mktemp("bare"))


@pytest.fixture(scope="module")
def export(model, tmp_path_factory):
    return export_layer(model, tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="module")
def expected(model):
    with Server(model, *PLAIN, "--disable-radix-cache") as server:
        replies = [server.generate(**body) for body in BODIES]
        assert "spec_verify_ct" not in replies[0]["meta_info"]
        assert "avg_spec_accept_length" not in engine_state(server)
    return [result(reply) for reply in replies]


def probe(requests, *flags):
    """For each request: its cached tokens, its whole text, and the fields of its drafts."""
    lines = "".join(" ".join(map(str, [new_tokens, *prompt])) + "\n" for new_tokens, prompt in requests)
    command = [MINKE.parent / "tests" / "draft_probe", *map(str, flags)]
    printed = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True, timeout=100).stdout
    prompts = (prompt for _, prompt in requests)
    drafts = []
    for kind, *fields in map(str.split, printed.splitlines()):
        if kind == "draft":
            drafts.append((*map(int, fields[:3]), torch.tensor([float(field) for field in fields[3:]])))
        else:
            yield int(fields[0]), next(prompts) + [int(field) for field in fields[1:]], drafts
            drafts = []


@pytest.mark.parametrize("case", ["cpu", "reference", "export", "deepseek_v32"])
def test_draft_logits_match_the_mtp_module_of_transformers(model, bare, export, tmp_path, case):
    if case == "deepseek_v32":
        model = make_mtp_checkpoint(tmp_path, case)
    flags = {"reference": (model, "--device", case), "export": (bare, DRAFT, export)}.get(case, (model,))
    flags += (ALGORITHM, "NEXTN", ALWAYS, "--skip-tokenizer-init", "--chunked-prefill-size", 21)
    # In chunks, then leaving a cached prompt at the end of a page and inside one.
    prompt = random_ids(50, seed=6)
    requests = [(14, prompt), (8, [*prompt[:32], 1, 2]), (8, [*prompt[:41], 1])]
    answers = list(probe(requests, *flags))
    assert [cached for cached, _, _ in answers] == [0, 31, 40]

    judge = TransformersMtp(model)
    advances = set()
    for _, text, drafts in answers:
        main_states = judge.states(text)
        for nth, position, token, logprobs in drafts:
            if nth == 0:
                states, tokens = main_states[: position + 1], text[1 : position + 2]
            assert len(tokens) == position + 1
            logits, state = judge.step(states, tokens)
            assert logits.std() >= 2, "flat logits would hide errors"
            assert (logprobs - logits.log_softmax(-1)).abs().max() <= 1e-3, (nth, position)
            states, tokens = torch.cat([states, state]), [*tokens, token]
        advances |= set(torch.tensor([position for nth, position, *_ in drafts if nth == 0]).diff().tolist())
    assert 1 in advances, "no draft was rejected"
    assert max(advances) > 1, "no draft was accepted"


@pytest.mark.parametrize("backoff", [(), (ALWAYS,)], ids=["adaptive", "always"])
@pytest.mark.parametrize("algorithm", ["EAGLE", "NGRAM", "STANDALONE"])
def test_replies_are_bit_identical_in_a_crowd(model, tiny_llama, expected, algorithm, backoff):
    draft = (DRAFT, tiny_llama) if algorithm == "STANDALONE" else ()
    with Server(model, *PLAIN, *CROWDED, ALGORITHM, algorithm, *draft, *backoff) as server:
        cold, warm = together(server, BODIES[1:] + BODIES[:1]), [server.generate(**body) for body in BODIES[:3]]
        assert [result(reply) for reply in cold] == expected[1:] + expected[:1]
        assert [result(reply) for reply in warm] == expected[:3]
        metas = [reply["meta_info"] for reply in cold + warm]
        assert any(meta["num_retractions"] for meta in metas)
        assert any(meta["cached_tokens"] for meta in metas)
        assert metas[3]["finish_reason"]["type"] == "stop"
        if backoff:
            repetitive_or_hot = metas[1 if algorithm == "NGRAM" else 0]
            assert repetitive_or_hot["spec_accept_length"] > 1.3
            assert 0 < repetitive_or_hot["spec_accept_rate"] < 1
            assert engine_state(server)["avg_spec_accept_length"] > 1.1
        flush(server)


def test_a_model_accepts_all_of_its_own_drafts(model, expected):
    flags = (ALGORITHM, "STANDALONE", DRAFT, model, ALWAYS, "--speculative-num-steps", 4)
    with Server(model, *PLAIN, *flags) as server:
        for index, steps, drafts in [(0, 4, 15), (1, 30, 119)]:
            reply = server.generate(**BODIES[index])
            assert result(reply) == expected[index]
            meta = reply["meta_info"]
            assert meta["spec_verify_ct"] == steps
            assert meta["spec_num_proposed_drafts"] == meta["spec_num_correct_drafts"] == drafts
            assert meta["spec_accept_rate"] == 1
            assert meta["spec_accept_length"] == pytest.approx(meta["completion_tokens"] / steps)


def test_a_stop_string_ends_the_reply_inside_accepted_drafts(tiny_llama):
    body = generation(random_ids(9, seed=7), 60)
    with Server(tiny_llama, ALGORITHM, "STANDALONE", DRAFT, tiny_llama, ALWAYS, PLAIN[0]) as server:
        text = server.generate(**body)["text"]
        for stop in [letter for letter in dict.fromkeys(text) if letter.isascii()][2:8]:
            reply = server.generate(**generation(body["input_ids"], 60, stop=[stop]))
            assert reply["text"] == text[: text.index(stop)]
            assert reply["meta_info"]["finish_reason"] == {"type": "stop", "matched": stop}


def test_a_missing_mtp_layer_is_served_without_speculation(bare, tiny_llama, expected):
    flags = (ALGORITHM, "NEXTN", "--speculative-num-steps", 2, "--speculative-eagle-topk", 1)
    with Server(bare, *PLAIN, *flags, "--speculative-num-draft-tokens", 3, "--cuda-graph-bs", 4, 8) as server:
        assert "has no MTP layer, so the model is served without speculation" in server.log()
        assert result(server.generate(**BODIES[0])) == expected[0]
    for folders in [(tiny_llama,), (bare, DRAFT, tiny_llama), (tiny_llama, DRAFT, bare)]:
        report = plan(*folders, *flags, "--skip-tokenizer-init")
        assert report["ok"]
        assert any(note.startswith(f"{folders[-1]} has no MTP layer") for note in report["notes"])


def test_a_draft_of_another_precision_changes_no_reply(model, expected, tmp_path):
    tensors, config = read(model)
    write(tmp_path, {name: t.bfloat16() if name.startswith(LAYER) else t for name, t in tensors.items()}, config)
    with Server(tmp_path, *PLAIN, ALGORITHM, "NEXTN", ALWAYS) as server:
        reply = server.generate(**BODIES[1])
    assert result(reply) == expected[1]
    assert reply["meta_info"]["spec_accept_length"] > 1.3


@pytest.mark.parametrize("quantised", ["model", "layer", "both"])
def test_the_mtp_layer_is_loaded_as_it_is_stored(model, export, tmp_path, quantised):
    # A float32 model keeps a float32 cache whatever is quantised.
    narrow = (*PLAIN, "--dtype", "bfloat16")
    flags = (fp8_block(model, tmp_path).folder,)
    if quantised == "model":
        plain = {name: tensor for name, tensor in read(model)[0].items() if name.startswith(LAYER)}
        coded = {name: tensor for name, tensor in read_tensors(flags[0]).items() if not name.startswith(LAYER)}
        flags = (copy_with(flags[0], tmp_path / "mixed", coded | plain),)
    elif quantised == "layer":
        flags = (model, DRAFT, fp8_block(export, tmp_path / "export").folder)
    with Server(flags[0], *narrow) as server:
        alone = result(server.generate(**BODIES[1]))
    with Server(*flags, *narrow, ALGORITHM, "NEXTN", ALWAYS) as server:
        reply = server.generate(**BODIES[1])
    assert result(reply) == alone
    assert reply["meta_info"]["spec_accept_length"] > 1.3


def test_a_draft_model_is_downloaded(tiny_llama, tmp_path):
    flags = (tiny_llama, ALGORITHM, "STANDALONE", DRAFT, MockHub.model, ALWAYS, PLAIN[0])
    with MockHub(tiny_llama) as hub:
        env = isolated_environment(hub, tmp_path)
        assert plan(*flags, env=env)["download_bytes"] == (tiny_llama / "model.safetensors").stat().st_size
        with Server(*flags, env=env) as server:
            assert server.generate(**BODIES[0])["meta_info"]["spec_accept_rate"] == 1


def test_the_plan_counts_the_draft_once(model, tiny_llama):
    def host(folder, *flags):
        return plan(folder, "--context-length", 64, "--max-total-tokens", 64, *flags)["host"]

    alone, small = host(model), host(tiny_llama, "--dtype", "float32")
    both = host(model, ALGORITHM, "STANDALONE", DRAFT, tiny_llama)
    for part in ("weights_bytes", "kv_pool_bytes"):
        assert both[part] == alone[part] + small[part]
    assert both["scratch_bytes"] < alone["scratch_bytes"] + small["scratch_bytes"]

    assert plan(model, ALGORITHM, "NEXTN")["speculation"] == {"drafter": "MTP", "depth": 3}
    mtp = host(model, ALGORITHM, "NEXTN")
    assert mtp["kv_pool_bytes"] == alone["kv_pool_bytes"] * 4 // 3
    for kind in ("embedding", "output head"):
        assert [row for row in mtp["weights"] if row["kind"] == kind] == [
            row for row in alone["weights"] if row["kind"] == kind
        ]


@pytest.mark.parametrize(
    ("flags", "note"),
    [
        ((ALGORITHM, "eagle", "--speculative-eagle-topk", 4, "--speculative-num-steps", 5), "a chain of 5"),
        ((ALGORITHM, "EAGLE", "--speculative-num-steps", 2, "--speculative-num-draft-tokens", 8), "up to 2 drafts"),
        ((ALGORITHM, "NGRAM", DRAFT, "nowhere"), f"speculation is NGRAM: {DRAFT}."),
        ((ALGORITHM, "NGRAM", "--speculative-ngram-max-bfs-breadth", 10), "--speculative-ngram-max-bfs-breadth"),
        (("--speculative-num-steps", 3), "--speculative-num-steps"),
    ],
)
def test_flags_that_are_not_followed_to_the_letter_get_a_note(model, flags, note):
    report = plan(model, *flags)
    assert report["ok"]
    assert any(note in line for line in report["notes"]), report["notes"]


def test_what_cannot_draft_is_refused_by_name(model, tmp_path):
    assert "EAGLE3 is not supported" in refusal(model, ALGORITHM, "EAGLE3")
    assert DRAFT in refusal(model, ALGORITHM, "STANDALONE")
    assert str(tmp_path / "absent") in refusal(model, ALGORITHM, "STANDALONE", DRAFT, tmp_path / "absent")
    windows = ("--speculative-ngram-min-match-window-size", 5, "--speculative-ngram-max-match-window-size", 4)
    assert windows[0] in refusal(model, ALGORITHM, "NGRAM", *windows)

    other = make_checkpoint(tmp_path / "other", vocab_size=340)
    assert "vocabulary of 340 tokens" in refusal(model, ALGORITHM, "STANDALONE", DRAFT, other)

    shuffled = shutil.copytree(model, tmp_path / "shuffled")
    tokenizer = json.loads((shuffled / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ordinary = [token for token, number in ids.items() if number > 2]
    ids |= dict(zip(ordinary, [ids[token] for token in reversed(ordinary)], strict=True))
    (shuffled / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert "another vocabulary" in refusal(model, ALGORITHM, "STANDALONE", DRAFT, shuffled)

    tensors, config = read(model)
    del tensors[f"{LAYER}hnorm.weight"]
    half = write(tmp_path / "half", tensors, config)
    assert f"{LAYER}hnorm.weight" in refusal(half, "--skip-tokenizer-init", ALGORITHM, "NEXTN")
