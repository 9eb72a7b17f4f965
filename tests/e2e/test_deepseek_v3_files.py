"""Checkpoints with the tensors of the published DeepSeek-V3, at their real sizes."""

import json
import math
import random
import resource
import struct
import time

from support.server import REPOSITORY, Server, plan

ELEMENT_BYTES = {"F8_E4M3": 1, "BF16": 2, "F32": 4}


def manifest(config):
    """Each tensor's type and shape, by name."""
    hidden, vocabulary, heads = config["hidden_size"], config["vocab_size"], config["num_attention_heads"]
    query, latent, rope = config["q_lora_rank"], config["kv_lora_rank"], config["qk_rope_head_dim"]
    plain, value, layers = config["qk_nope_head_dim"], config["v_head_dim"], config["num_hidden_layers"]
    tensors = {}

    def bf16(module, *shape):
        tensors[f"{module}.weight"] = ("BF16", shape)

    def fp8(module, *shape):
        tensors[f"{module}.weight"] = ("F8_E4M3", shape)
        tensors[f"{module}.weight_scale_inv"] = ("F32", [math.ceil(extent / 128) for extent in shape])

    def mlp(module, width):
        fp8(f"{module}.gate_proj", width, hidden)
        fp8(f"{module}.up_proj", width, hidden)
        fp8(f"{module}.down_proj", hidden, width)

    bf16("model.embed_tokens", vocabulary, hidden)
    bf16("model.norm", hidden)
    bf16("lm_head", vocabulary, hidden)
    for index in range(layers + config.get("num_nextn_predict_layers", 0)):
        layer = f"model.layers.{index}"
        bf16(f"{layer}.input_layernorm", hidden)
        bf16(f"{layer}.post_attention_layernorm", hidden)
        bf16(f"{layer}.self_attn.q_a_layernorm", query)
        bf16(f"{layer}.self_attn.kv_a_layernorm", latent)
        fp8(f"{layer}.self_attn.q_a_proj", query, hidden)
        fp8(f"{layer}.self_attn.q_b_proj", heads * (plain + rope), query)
        fp8(f"{layer}.self_attn.kv_a_proj_with_mqa", latent + rope, hidden)
        fp8(f"{layer}.self_attn.kv_b_proj", heads * (plain + value), latent)
        fp8(f"{layer}.self_attn.o_proj", hidden, heads * value)
        if index < config["first_k_dense_replace"]:
            mlp(f"{layer}.mlp", config["intermediate_size"])
            continue
        bf16(f"{layer}.mlp.gate", config["n_routed_experts"], hidden)
        tensors[f"{layer}.mlp.gate.e_score_correction_bias"] = ("F32", [config["n_routed_experts"]])
        for expert in ["shared_experts", *(f"experts.{i}" for i in range(config["n_routed_experts"]))]:
            mlp(f"{layer}.mlp.{expert}", config["moe_intermediate_size"])
        if index == layers:
            for norm in ("enorm", "hnorm", "shared_head.norm"):
                bf16(f"{layer}.{norm}", hidden)
            bf16(f"{layer}.eh_proj", hidden, 2 * hidden)
            bf16(f"{layer}.embed_tokens", vocabulary, hidden)
            bf16(f"{layer}.shared_head.head", vocabulary, hidden)
    return tensors


def size(dtype, shape):
    return ELEMENT_BYTES[dtype] * math.prod(shape)


def write_checkpoint(folder, config, tensors, shards, patterns=None):
    """Repeats each type's pattern of bytes over its tensors. Without patterns the files are sparse."""
    names, places = list(tensors), {}
    for shard in range(shards):
        header, end = {}, 0
        for name in names[shard * len(names) // shards : (shard + 1) * len(names) // shards]:
            dtype, shape = tensors[name]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end := end + size(dtype, shape)]}
        path, text = folder / f"model-{shard + 1:05}-of-{shards:06}.safetensors", json.dumps(header).encode()
        places |= dict.fromkeys(header, path.name)
        with path.open("wb") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            for name in header if patterns else ():
                pattern = patterns[tensors[name][0]]
                whole, rest = divmod(size(*tensors[name]), len(pattern))
                file.writelines([pattern] * whole + [pattern[:rest]])
            file.truncate(8 + len(text) + end)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}, indent=2))
    (folder / "config.json").write_text(json.dumps(config))


def few_open_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def test_the_whole_checkpoint_passes_the_header_checks_in_two_seconds(shared_data, tmp_path):
    """A tensor that is missing, misshapen or left over is a problem, so minke expects just these.

    Only the MTP layer's copies of the embedding and the head go unused.
    """
    published = shared_data / "configs" / "DeepSeek-V3"
    config = json.loads((published / "config.json").read_text())
    tensors = manifest(config)
    assert len(tensors) == 91_991
    assert sum(size(*tensor) for tensor in tensors.values()) == 688_574_839_360
    write_checkpoint(tmp_path, config, tensors, 163)

    flags = ["--skip-tokenizer-init", "--speculative-algorithm", "NEXTN"]
    start = time.monotonic()
    report = plan(tmp_path, *flags, preexec_fn=few_open_files)
    assert time.monotonic() - start < 2
    assert {problem["code"] for problem in report["problems"]} <= {"memory"}
    assert report["speculation"]["drafter"] == "MTP"
    assert 1 <= report["host"]["weights_bytes"] / 688_574_839_360 <= 1.05
    assert report["host"]["weights"] == plan(published, *flags)["host"]["weights"]


def test_a_cut_at_full_width_generates(tmp_path):
    config = json.loads((REPOSITORY / "benchmarks" / "models" / "v3cut" / "config.json").read_text())
    config |= {"num_hidden_layers": 1, "first_k_dense_replace": 0, "vocab_size": 512, "n_group": 1, "topk_group": 1}
    config |= {"n_routed_experts": 3, "num_experts_per_tok": 2}
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    draw = random.Random(0)
    patterns = {
        "F8_E4M3": bytes(byte & 0xFE for byte in draw.randbytes(100_003)),
        "BF16": b"".join(struct.pack("<f", draw.gauss(0, 0.2))[2:] for _ in range(50_021)),
        "F32": struct.pack("<f", 4e-4) * 1024,
    }
    write_checkpoint(tmp_path, config, manifest(config), 3, patterns)
    with Server(tmp_path, "--skip-tokenizer-init", "--context-length", 64) as server:
        replies = server.generate(
            input_ids=[[1, 2, 3], [4, 5, 6]],
            sampling_params={"max_new_tokens": 4, "temperature": 0},
            return_logprob=True,
        )
    for path in tmp_path.glob("*.safetensors"):
        path.unlink()
    first, second = ([entry[0] for entry in reply["meta_info"]["output_token_logprobs"]] for reply in replies)
    assert len(first) == len(second) == 4
    assert first != second
    assert all(-math.log(512) < logprob <= 0 for logprob in first + second)
