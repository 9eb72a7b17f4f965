"""GGUF files against transformers on their dequantised weights, and files that must be refused."""

import functools
import json
import shutil
import struct

import numpy as np
import pytest
from support.checkpoints import COMMON, YARN, make_checkpoint
from support.gguf_files import TYPES, Conversion, Type, write_gguf
from support.mtp import make_mtp_checkpoint
from support.parity import faults, trace
from support.server import Server, plan, refusal
from support.traffic import generation

# Blocks of 256 fit some widths, and only blocks of 32 fit others.
SIZES = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4}
LATENT = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 256,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 64,
    "moe_intermediate_size": 96,
    "rope_parameters": {**YARN, "mscale": 0.707, "mscale_all_dim": 0.707},
}
MODELS = {
    "llama": {"head_dim": 64, "attention_bias": True},
    "qwen2": {},
    "qwen3": {"head_dim": 48},
    "qwen3_moe": {"head_dim": 64, "moe_intermediate_size": 256, "mlp_only_layers": []},
    "deepseek_v2": LATENT,
    "deepseek_v3": {**LATENT, "q_lora_rank": 64},
    "deepseek_v32": {**LATENT, "q_lora_rank": 64},
    "glm_moe_dsa": {**LATENT, "q_lora_rank": 64, "indexer_types": ["full", "shared"]},
}
# The flags, and the arithmetic whose error they are allowed.
FLOAT32 = (["--dtype", "float32"], "float32")
DEFAULT = ([], "int8")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    @functools.cache
    def make(architecture):
        sizes = SIZES | MODELS[architecture]
        return make_checkpoint(tmp_path_factory.mktemp(architecture), architecture, "float32", **sizes)

    return make


@pytest.fixture(scope="module")
def llama(source, tmp_path_factory):
    return Conversion(source("llama"), tmp_path_factory.mktemp("llama") / "weights", [Type.Q4_K, Type.Q8_0])


@pytest.fixture(scope="module")
def glm(tmp_path_factory):
    """With an indexer in every layer."""
    folder = tmp_path_factory.mktemp("glm")
    layers = {"num_hidden_layers": 8, "indexer_types": ["full"] * 8}
    source = make_checkpoint(folder / "source", "glm_moe_dsa", "float32", **layers)
    return Conversion(source, folder / "weights", [Type.F32])


def served_trace(model, *flags):
    with Server(model, "--chunked-prefill-size", 170, "--max-total-tokens", 512, *flags) as server:
        return trace(server, COMMON["vocab_size"])


def assert_matches(conversion, file, *modes):
    for flags, arithmetic in modes:
        assert faults(served_trace(file, *flags), conversion.folder, arithmetic) == [], flags


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.name)
def test_each_type_matches_its_dequantised_weights(source, tmp_path, kind):
    conversion = Conversion(source("llama"), tmp_path / "weights", [kind])
    assert {stored for blocks, stored in conversion.tensors.values() if blocks.ndim > 1} == {kind}
    file = conversion.write(tmp_path / "model.gguf")
    assert_matches(conversion, file, FLOAT32, ([], "bfloat16") if kind in TYPES[:3] else DEFAULT)


@pytest.mark.parametrize("architecture", MODELS)
def test_each_architecture_matches_with_mixed_types(source, tmp_path, architecture):
    conversion = Conversion(source(architecture), tmp_path / "weights", reversed(TYPES))
    assert len({kind for _, kind in conversion.tensors.values()}) >= 14
    assert_matches(conversion, conversion.write(tmp_path / "model.gguf"), FLOAT32, DEFAULT)


def test_gate_and_up_experts_in_one_stack(source, tmp_path):
    conversion = Conversion(source("qwen3_moe"), tmp_path / "weights", [Type.Q4_K], fused_experts=True)
    assert "blk.0.ffn_gate_up_exps.weight" in conversion.tensors
    assert_matches(conversion, conversion.write(tmp_path / "model.gguf"), FLOAT32)


def test_the_layouts_of_latent_attention_agree(source, tmp_path):
    fused = Conversion(source("deepseek_v3"), tmp_path / "fused", [Type.F16], fused_latent=True)
    split = Conversion(source("deepseek_v3"), tmp_path / "split", [Type.F16])
    assert set(split.tensors) - set(fused.tensors) == {f"blk.{i}.attn_{x}_b.weight" for i in (0, 1) for x in "kv"}
    expected = served_trace(fused.write(tmp_path / "fused.gguf")).logprobs
    assert served_trace(split.write(tmp_path / "split.gguf")).logprobs.equal(expected)
    fused.tensors |= split.tensors
    assert served_trace(fused.write(tmp_path / "all-three.gguf")).logprobs.equal(expected)


def test_quantised_kv_b_matches_and_takes_the_same_memory_in_either_layout(source, tmp_path):
    fused = Conversion(source("deepseek_v3"), tmp_path / "fused", [Type.Q8_0], fused_latent=True)
    split = Conversion(source("deepseek_v3"), tmp_path / "split", [Type.Q8_0])
    files = [fused.write(tmp_path / "fused.gguf"), split.write(tmp_path / "split.gguf")]
    assert_matches(fused, files[0], FLOAT32, DEFAULT)
    assert plan(files[0])["host"]["weights"] == plan(files[1])["host"]["weights"]


def test_a_nextn_layer_drafts_as_the_original_does(tmp_path):
    conversion = Conversion(make_mtp_checkpoint(tmp_path / "source"), tmp_path / "weights", [Type.F32])
    file = conversion.write(tmp_path / "model.gguf")
    assert plan(file)["ok"]

    def drafted(model):
        with Server(model, "--speculative-algorithm", "NEXTN", "--disable-speculative-backoff") as server:
            # At this heat, a random draft is often right.
            reply = server.generate(**generation([5, 6], 150, temperature=4, sampling_seed=3))
            return reply["output_ids"], reply["meta_info"]["spec_num_correct_drafts"]

    tokens, accepted = drafted(file)
    assert accepted > 20
    assert (tokens, accepted) == drafted(conversion.folder)


def test_deepseek_v32_chats_without_a_template(source, tmp_path):
    conversion = Conversion(source("deepseek_v32"), tmp_path / "weights", [Type.Q8_0])
    with Server(conversion.write(tmp_path / "model.gguf", {"tokenizer.chat_template": None})) as server:
        body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        usage = server.client.post("/v1/chat/completions", json=body).json()["usage"]
        prompt = "<｜begin▁of▁sentence｜><｜User｜>Hi<｜Assistant｜></think>"
        counted = server.client.post("/tokenize", json={"prompt": prompt, "add_special_tokens": False}).json()
        assert usage["prompt_tokens"] == counted["count"]


@pytest.mark.parametrize(
    ("architecture", "experts", "groups", "kept", "yarn"),
    [
        ("deepseek_v2", 160, 8, 3, {}),
        ("deepseek_v3", 256, 8, 4, {}),
        ("deepseek_v3", 384, 1, 1, {"beta_fast": 1.0, "factor": 64.0}),  # Kimi-K2-Thinking
    ],
)
def test_keys_that_older_files_lack_take_the_models_values(tmp_path, architecture, experts, groups, kept, yarn):
    routing = {"n_routed_experts": experts, "n_group": groups, "topk_group": kept, "num_experts_per_tok": 6}
    sizes = {"hidden_size": 40, "moe_intermediate_size": 8, "num_hidden_layers": 2}
    rope = LATENT["rope_parameters"] | yarn
    folder = make_checkpoint(tmp_path / "source", architecture, "float32", rope_parameters=rope, **routing, **sizes)
    conversion = Conversion(folder, tmp_path / "weights", [Type.F32], fused_latent=True)
    lacking = dict.fromkeys(["expert_group_count", "expert_group_used_count", "expert_gating_func"])
    assert_matches(conversion, conversion.write(tmp_path / "model.gguf", lacking), FLOAT32)


@pytest.mark.parametrize(("context", "pattern"), [(2**20, "FFFSSSFS"), (202752, "FFFFFFFF")], ids=["5.2", "5"])
def test_glms_context_tells_whether_its_indexers_are_copies(glm, tmp_path, context, pattern):
    def logprobs(name, types):
        keys = {"context_length": context, "attention.indexer.types": types}
        return served_trace(glm.write(tmp_path / name, keys), "--context-length", 512).logprobs

    unsaid = logprobs("unsaid.gguf", None)
    assert unsaid.equal(logprobs("said.gguf", [letter == "F" for letter in pattern]))
    assert not unsaid.equal(logprobs("other.gguf", [True, False] * 4))


def test_yarns_attention_factor_is_told_from_attn_factor(llama, tmp_path):
    def logprobs(factor):
        keys = {"type": "yarn", "factor": 4.0, "original_context_length": 128, "yarn_attn_factor": factor}
        file = llama.write(tmp_path / f"{factor}.gguf", {f"rope.scaling.{key}": keys[key] for key in keys})
        return served_trace(file).logprobs

    plain = logprobs(None)
    assert logprobs(0.878).equal(plain)
    assert not logprobs(1.0).equal(plain)


@pytest.mark.parametrize(
    ("architecture", "types"),
    [*(("qwen3_moe", [kind]) for kind in TYPES), ("qwen3_moe", TYPES), ("llama", TYPES)],
    ids=lambda value: value if isinstance(value, str) else value[0].name if len(value) == 1 else "mixed",
)
def test_weights_take_little_more_memory_than_the_file(source, tmp_path, architecture, types):
    conversion = Conversion(source(architecture), tmp_path / "weights", types)
    file = conversion.write(tmp_path / "model.gguf")
    assert plan(file)["host"]["weights_bytes"] <= 1.15 * file.stat().st_size


def test_ways_to_name_a_model(llama, tiny_llama, tmp_path):
    def weights(model, *flags):
        report = plan(model, *flags, cwd=tmp_path)
        assert report["ok"], report["problems"]
        return report["host"]["weights"]

    expected = weights(llama.write(tmp_path / "tiny-Q4_K_M.gguf"))
    for other in ["mmproj-F16.gguf", "imatrix.gguf", "tiny-imatrix.gguf"]:
        write_gguf(tmp_path / other, "clip", {})
    assert weights(tmp_path) == weights("tiny-Q4_K_M.gguf") == expected

    (tmp_path / "parts").mkdir()
    llama.write(tmp_path / "parts" / "tiny-UD-Q2_K_XL.gguf", split_max_tensors=12)
    assert weights(tmp_path / "parts" / "tiny-UD-Q2_K_XL-00002-of-00003.gguf") == expected
    assert weights(tmp_path / "parts") == weights(f"{tmp_path}:ud-q2_k_xl") == expected
    assert "its GGUF variants are UD-Q2_K_XL, Q4_K_M." in refusal(tmp_path)

    both = shutil.copytree(tiny_llama, tmp_path / "both")
    shutil.copy(tmp_path / "tiny-Q4_K_M.gguf", both)
    assert weights(both) == weights(tiny_llama) != expected
    assert weights(both, "--load-format", "gguf") == expected
    assert weights(shutil.copy(both / "tiny-Q4_K_M.gguf", tmp_path / "blob"), "--load-format", "gguf") == expected


def test_a_split_file_gives_the_numbers_of_a_whole_one(llama, tmp_path):
    llama.write(tmp_path / "split.gguf", split_max_tensors=9, small_first_shard=True)
    whole = served_trace(llama.write(tmp_path / "whole.gguf"))
    assert served_trace(tmp_path / "split-00001-of-00005.gguf").logprobs.equal(whole.logprobs)


def test_config_overrides_and_sampling_defaults(llama, tmp_path):
    file = llama.write(tmp_path / "model.gguf", {"general.sampling.top_k": 1})
    shorter = json.dumps({"max_position_embeddings": 100})
    assert plan(file, "--json-model-override-args", shorter)["limits"]["context"] == 100
    with Server(file) as server:

        def chat(**sampling):
            body = {"messages": [{"role": "user", "content": "The whale"}], "max_tokens": 20, **sampling}
            return server.client.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]

        assert chat(seed=1) == chat(temperature=0) != chat(seed=1, top_k=300)


def replace(old, new):
    return lambda content: content.replace(old, new, 1)


def overwrite(offset, form, value, after=b""):
    def damage(content):
        start = content.index(after) + len(after) + offset
        return content[:start] + struct.pack(form, value) + content[start + struct.calcsize(form) :]

    return damage


HEAD = b"\x0d\0\0\0\0\0\0\0output.weight"  # then its dimensions, two extents, its type and its offset
DAMAGE = {
    "short by a byte": (lambda content: content[:-1], "is truncated"),
    "cut in the header": (lambda content: content[:2000], "is truncated"),
    "empty": (lambda _: b"", "is truncated"),
    "pointer": (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
    "web page": (lambda _: b"<!DOCTYPE html><html>", "does not start with a GGUF header"),
    "version": (overwrite(4, "<I", 7), "version 7"),
    "big-endian": (overwrite(4, ">I", 3), "big-endian"),
    "tensor count": (overwrite(8, "<Q", 2**60), "past the limit"),
    "list length": (overwrite(8, "<Q", 2**62, b"tokenizer.ggml.token_type"), "past the limit"),
    "value type": (overwrite(0, "<I", 77, b"llama.block_count"), "llama.block_count holds values of the unexpected"),
    "extent": (overwrite(12, "<Q", 2**63, HEAD), "output.weight has no valid shape"),
    "width": (overwrite(4, "<Q", 250, HEAD), "output.weight has no valid width for Q"),
    "offset": (overwrite(24, "<Q", 64, HEAD), "overlaps"),
    "unread type": (overwrite(20, "<I", 16, HEAD), "is stored as IQ2_XXS"),
    "unknown type": (overwrite(20, "<I", 139, HEAD), "is stored as type 139"),
    "twice": (replace(b"blk.1.ffn_up", b"blk.0.ffn_up"), "blk.0.ffn_up.weight is listed a second time"),
    "architecture": (replace(b"llama", b"mamba"), "architecture mamba"),
    "missing key": (replace(b"llama.block_count", b"llama.other_count"), "no value for llama.block_count"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(llama, tmp_path, case):
    damage, cause = DAMAGE[case]
    file = llama.write(tmp_path / "bad.gguf")
    file.write_bytes(damage(file.read_bytes()))
    message = refusal(file)
    assert "bad.gguf" in message
    assert cause in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"feed_forward_length": 256}, "gate_proj.weight has shape [512, 256]"),
        ({"block_count": 3}, "no tensor model.layers.2."),
        ({"block_count": 1}, "a tensor model.layers.1."),
        ({"block_count": "two"}, "must be one number"),
        ({"attention.key_length": 62}, "does not fit its keys"),
        ({"rope.dimension_count": 32}, "rotates only whole heads"),
        ({"rope.scaling.type": "longrope", "rope.scaling.factor": 2.0}, "longrope"),
        ({"expert_count": 8}, "sets llama.expert_count"),
        ({"logit_scale": 0.5}, "sets llama.logit_scale"),
    ],
)
def test_keys_that_do_not_fit_are_refused(llama, tmp_path, changes, cause):
    message = refusal(llama.write(tmp_path / "odd.gguf", changes))
    assert "odd.gguf" in message
    assert cause in message


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_K], ids=lambda kind: kind.name)
def test_a_scale_that_is_not_finite_stops_the_load(source, tmp_path, kind):
    conversion = Conversion(source("qwen3_moe"), tmp_path / "weights", [kind])
    blocks, _ = conversion.tensors["blk.1.ffn_up_exps.weight"]
    blocks[3, 5, :2] = np.float16([np.nan]).view(np.uint8)
    with pytest.raises(AssertionError, match=r"(?s)status 2.*layers\.1\.mlp\.experts\.3\.up_proj.* not finite"):
        served_trace(conversion.write(tmp_path / "model.gguf"))


def test_missing_and_misplaced_parts_are_refused(llama, tmp_path):
    llama.write(tmp_path / "tiny.gguf", split_max_tensors=12)
    first, second, third = sorted(tmp_path.iterdir())
    second.rename(tmp_path / "aside")
    assert f"{second} is missing" in refusal(first)
    shutil.copy(third, second)
    assert f"{second} is part 3 of 3, but its name makes it part 2 of 3" in refusal(first)
    assert "is part 1 of 3, but its name makes it part 1 of 1" in refusal(first.rename(tmp_path / "renamed.gguf"))
    assert "There is no file" in refusal(first)


def test_random_damage_to_a_header_never_crashes(llama, tmp_path):
    file = llama.write(tmp_path / "model.gguf")
    content = file.read_bytes()
    # The model's keys, and the list of tensors.
    places = [*range(content.index(b"tokenizer.ggml.tokens") + 40), *(content.index(HEAD) + np.arange(900))]
    generator = np.random.default_rng(0)
    verdicts = set()
    for place in generator.choice(places, 60):
        file.write_bytes(content[:place] + bytes([generator.choice([0, 1, 127, 255])]) + content[place + 1 :])
        verdicts.add(plan(file)["ok"])
    assert verdicts == {True, False}
