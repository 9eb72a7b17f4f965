"""Each architecture against transformers, on tiny random checkpoints."""

import functools
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from support.checkpoints import ARCHITECTURES, COMMON, make_checkpoint
from support.parity import STRETCHES, faults, trace
from support.server import Server

# The flags, and the arithmetic whose error they are allowed.
BACKENDS = {
    "reference": (["--device", "reference", "--dtype", "float32"], "float32"),
    "cpu-float32": (["--dtype", "float32"], "float32"),
    "cpu": ([], "bfloat16"),
    "cpu-deterministic": (["--enable-deterministic-inference", "--kt-threadpool-count", 2], "bfloat16"),
    "cpu-int8": (["--quantization", "w8a8_int8"], "int8"),
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return functools.cache(lambda architecture: make_checkpoint(tmp_path_factory.mktemp(architecture), architecture))


def served_trace(folder, *flags):
    with Server(folder, "--chunked-prefill-size", 170, "--max-total-tokens", 512, *flags) as server:
        return trace(server, COMMON["vocab_size"])


def edited_copy(source, folder, edit):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_matches_transformers(checkpoint, architecture, backend):
    flags, arithmetic = BACKENDS[backend]
    folder = checkpoint(architecture)
    assert faults(served_trace(folder, *flags), folder, arithmetic) == []


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_sharded_weights_keep_their_stored_precision(tmp_path, dtype):
    folder = make_checkpoint(tmp_path, "deepseek_v3", dtype=dtype, max_shard_size="300KB")
    assert len(list(folder.glob("*.safetensors"))) > 3
    assert faults(served_trace(folder, "--dtype", "float32"), folder, "float32") == []


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("llama", {"attention_bias": True, "tie_word_embeddings": True, "num_key_value_heads": 6}),
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 500.0}}),
        ("qwen3_moe", {"norm_topk_prob": False, "decoder_sparse_step": 2, "mlp_only_layers": []}),
        ("deepseek_v2", {"topk_method": "greedy", "q_lora_rank": 31}),
        ("deepseek_v3", {"norm_topk_prob": False, "n_group": 1, "topk_group": 1, "rope_interleave": False}),
    ],
)
def test_variants_match_transformers(tmp_path, architecture, changes):
    folder = make_checkpoint(tmp_path, architecture, **changes)
    assert faults(served_trace(folder, "--dtype", "float32"), folder, "float32") == []


@pytest.mark.parametrize("architecture", ["llama", "qwen3_moe", "deepseek_v3"])
def test_older_config_spelling_gives_the_same_numbers(checkpoint, tmp_path, architecture):
    def respell(config):
        rope = config.pop("rope_parameters")
        config["rope_theta"] = int(rope.pop("rope_theta"))
        rope["type"] = rope.pop("rope_type")
        config["rope_scaling"] = None if rope["type"] == "default" else rope
        config["torch_dtype"] = config.pop("dtype")
        config["hidden_size"] = float(config["hidden_size"])
        if architecture == "qwen3_moe":
            new, old = sorted(["num_experts", "num_local_experts"], key=config.__contains__)
            config[new] = config.pop(old)

    folder = checkpoint(architecture)
    assert served_trace(edited_copy(folder, tmp_path, respell)).logprobs.equal(served_trace(folder).logprobs)


@pytest.mark.parametrize("backend", ["cpu", "cpu-int8"])
def test_outlier_channels_match_transformers(checkpoint, tmp_path, backend):
    """Two channels of each norm grow a hundredfold and their readers shrink to match, as in trained models."""
    source = checkpoint("deepseek_v3")
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    tensors = load_file(source / "model.safetensors")
    readers = ("q_a_proj", "q_b_proj", "kv_a_proj", "kv_b_proj", "gate_proj", "up_proj", "gate.weight", "lm_head")
    for name, tensor in tensors.items():
        if "norm" in name:
            tensor[[3, 40]] *= 100
        elif any(reader in name for reader in readers):
            tensor[:, [3, 40]] /= 100
    save_file(tensors, tmp_path / "model.safetensors")
    flags, arithmetic = BACKENDS[backend]
    assert faults(served_trace(tmp_path, *flags), tmp_path, arithmetic) == []


@pytest.mark.parametrize("architecture", ["qwen3", "deepseek_v3", "deepseek_v32"])
def test_an_8_bit_cache_stays_within_the_error_of_int8_weights(checkpoint, architecture):
    folder = checkpoint(architecture)
    assert faults(served_trace(folder, "--quantization", "w8a8_int8", "--kv-cache-dtype", "int8"), folder, "int8") == []


def test_kimi_is_deepseek_v3_under_other_names(checkpoint, tmp_path):
    folder = checkpoint("deepseek_v3")
    expected = served_trace(folder).logprobs
    k2 = edited_copy(folder, tmp_path / "k2", lambda config: config.update(model_type="kimi_k2", architectures=None))
    assert served_trace(k2).logprobs.equal(expected)

    def nest(config):
        text_config = {**config, "model_type": "kimi_k2"}
        config.clear()
        config.update(architectures=["KimiK25ForConditionalGeneration"], model_type="kimi_k25", text_config=text_config)

    k25 = edited_copy(folder, tmp_path / "k25", nest)
    tensors = {f"language_model.{name}": tensor for name, tensor in load_file(folder / "model.safetensors").items()}
    vision = {name: torch.ones(3) for name in ["vision_tower.encoder.blocks.0.wo.weight", "mm_projector.proj.0.bias"]}
    save_file(tensors | vision, k25 / "model.safetensors")
    assert served_trace(k25).logprobs.equal(expected)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(("architecture", "interleave"), [("deepseek_v32", True), ("glm_moe_dsa", False)])
def test_a_wrong_indexer_pairing_fails_the_comparison(checkpoint, tmp_path, architecture, interleave, backend):
    flags, arithmetic = BACKENDS[backend]
    folder = checkpoint(architecture)
    edited_copy(folder, tmp_path, lambda config: config.update(indexer_rope_interleave=interleave))
    assert set(faults(served_trace(tmp_path, *flags), folder, arithmetic)) >= {"late prefill", "decode"}


def wrong_rope_pairing(source, folder):
    edited_copy(source, folder, lambda config: config.update(rope_interleave=False))


def missing_yarn_scale(source, folder):
    edited_copy(source, folder, lambda config: config["rope_parameters"].update(mscale_all_dim=0, attention_factor=1))


def missing_routing_bias(source, folder):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    tensors = load_file(source / "model.safetensors")
    zeroed = {name: 0 * tensor for name, tensor in tensors.items() if name.endswith("e_score_correction_bias")}
    save_file(tensors | zeroed, folder / "model.safetensors")


@pytest.mark.parametrize("backend", ["reference", "cpu", "cpu-int8"])
@pytest.mark.parametrize("mistake", [wrong_rope_pairing, missing_yarn_scale, missing_routing_bias])
def test_a_mistake_fails_the_comparison(checkpoint, tmp_path, mistake, backend):
    flags, arithmetic = BACKENDS[backend]
    folder = checkpoint("deepseek_v3")
    mistake(folder, tmp_path)
    assert set(faults(served_trace(tmp_path, *flags), folder, arithmetic)) >= set(STRETCHES)
