"""GGUF files of tiny models, written by the gguf package and laid out as llama.cpp's converter lays them out."""

import json
import re
import shutil
from collections import defaultdict

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import load_file, save_file

ARCHITECTURES = {
    "qwen3_moe": "qwen3moe",
    "deepseek_v2": "deepseek2",
    "deepseek_v3": "deepseek2",
    "deepseek_v32": "deepseek32",
    "glm_moe_dsa": "glm-dsa",
}

# The package only dequantises these, so their blocks are random. Where each has its factor and its factor of minima.
FACTORS = {
    Type.Q2_K: (80, 82),
    Type.Q3_K: (108,),
    Type.Q4_K: (0, 2),
    Type.Q5_K: (0, 2),
    Type.Q6_K: (208,),
    Type.IQ4_NL: (0,),
    Type.IQ4_XS: (0,),
}
TYPES = [Type.F32, Type.F16, Type.BF16, Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, *FACTORS]


def quantise(weights, kind, generator):
    """Blocks of that type: the weights' own if the package can make them, or else random ones as large."""
    if kind not in FACTORS:
        return gguf.quantize(np.ascontiguousarray(weights), kind)
    numbers, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = generator.integers(256, size=(weights.size // numbers, size), dtype=np.uint8)

    def values(*factors):
        for place, factor in zip(FACTORS[kind], factors, strict=False):
            blocks[:, place : place + 2] = (np.ones((len(blocks), 1)) * factor).astype(np.float16).view(np.uint8)
        return gguf.dequantize(blocks, kind)

    # The minima centre each block.
    means = [values(*factors).mean(-1, keepdims=True) for factors in [(1, 0), (0, 1)]]
    ratio = -means[0] / means[1] if len(FACTORS[kind]) == 2 else 0
    factor = weights.std() / values(1, ratio).std() * generator.uniform(0.7, 1.3, (len(blocks), 1))
    values(factor, factor * ratio)
    return blocks.reshape(*weights.shape[:-1], -1)


def model_keys(config, fused_latent, drafting):
    rope = config["rope_parameters"]
    heads = config["num_attention_heads"]
    width = config.get("head_dim") or config["hidden_size"] // heads
    keys = {
        "block_count": config["num_hidden_layers"] + drafting,
        "nextn_predict_layers": drafting or None,
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": heads,
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": width,
        "attention.value_length": width,
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.freq_base": rope["rope_theta"],
        "expert_count": config.get("n_routed_experts") or config.get("num_local_experts") or config.get("num_experts"),
        "expert_used_count": config.get("num_experts_per_tok"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
    }
    if rope["rope_type"] == "yarn":
        keys["rope.scaling.type"] = "yarn"
        keys["rope.scaling.factor"] = rope["factor"]
        keys["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    if "kv_lora_rank" not in config:
        return keys
    rank, rotated = config["kv_lora_rank"], config["qk_rope_head_dim"]
    key, value = config["qk_nope_head_dim"] + rotated, config["v_head_dim"]
    return keys | {
        "attention.head_count_kv": heads if fused_latent else 1,
        "attention.key_length": key if fused_latent else rank + rotated,
        "attention.value_length": value if fused_latent else rank,
        "attention.key_length_mla": None if fused_latent else key,
        "attention.value_length_mla": None if fused_latent else value,
        "attention.q_lora_rank": config["q_lora_rank"],
        "attention.kv_lora_rank": rank,
        "rope.dimension_count": rotated,
        "rope.scaling.yarn_log_multiplier": 0.1 * rope.get("mscale_all_dim", 0),
        "leading_dense_block_count": config["first_k_dense_replace"],
        "expert_shared_count": config["n_shared_experts"],
        "expert_group_count": config["n_group"],
        "expert_group_used_count": config["topk_group"],
        "expert_weights_scale": config["routed_scaling_factor"],
        "expert_weights_norm": config["norm_topk_prob"] or None,
        "expert_gating_func": 1 if config["model_type"] == "deepseek_v2" else 2,
        "attention.indexer.head_count": config.get("index_n_heads"),
        "attention.indexer.key_length": config.get("index_head_dim"),
        "attention.indexer.top_k": config.get("index_topk"),
    }


def tokenizer_keys(file, pre):
    """From the content of a tokenizer.json."""
    tokens = {index: (text, gguf.TokenType.NORMAL) for text, index in file["model"]["vocab"].items()}
    for token in file["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        tokens[token["id"]] = (token["content"], kind)
    listed = [tokens.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(max(tokens) + 9)]
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in file["model"]["merges"]]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.tokens": [text for text, _ in listed],
        "tokenizer.ggml.token_type": [int(kind) for _, kind in listed],
        "tokenizer.ggml.merges": merges,
    }


def llama3_divisors(config):
    rope, width = config["rope_parameters"], config["head_dim"]
    frequencies = rope["rope_theta"] ** (-np.arange(0, width, 2) / width)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    kept = ((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])).clip(0, 1)
    return (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)


def write_gguf(path, architecture, keys, tensors=None, **options):
    """`tensors` maps a name to its blocks and their type. A key whose value is None is left out."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in keys.items():
        if value is None:
            continue
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        name = key if key.startswith(("general.", "tokenizer.")) else f"{architecture}.{key}"
        writer.add_key_value(name, value, kind)
    for name, (blocks, kind) in (tensors or {}).items():
        writer.add_tensor(name, blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


class Conversion:
    """A float32 checkpoint as GGUF tensors, and a copy of it in `folder` that holds what those dequantise to.

    Matrices take the `types` in turn, passing over those whose blocks do not fit their width. Q8_0 or F16 is left.
    """

    def __init__(self, source, folder, types, fused_latent=False, fused_experts=False):
        self.folder = shutil.copytree(source, folder)
        self._config = config = json.loads((source / "config.json").read_text())
        weights = load_file(source / "model.safetensors")
        drafting = sum(name.endswith("eh_proj.weight") for name in weights)
        self.architecture = ARCHITECTURES.get(config["model_type"], config["model_type"])
        self.keys = model_keys(config, fused_latent, drafting) | tokenizer_keys(
            json.loads((source / "tokenizer.json").read_text()), "gpt-2"
        )
        self.keys |= {
            "tokenizer.ggml.bos_token_id": config["bos_token_id"],
            "tokenizer.ggml.eos_token_id": config["eos_token_id"],
            "tokenizer.ggml.add_bos_token": True,
            "tokenizer.chat_template": (source / "chat_template.jinja").read_text(),
        }
        self.tensors = {}
        self._types = list(types)
        self._generator = np.random.default_rng(0)
        families = {name: family for family, name in gguf.MODEL_ARCH_NAMES.items()}
        family = families["glm-dsa" if "kv_lora_rank" in config else self.architecture]  # which has every latent tensor
        self._names = gguf.get_tensor_name_map(family, config["num_hidden_layers"] + 1)
        if config["rope_parameters"]["rope_type"] == "llama3":
            self.tensors["rope_freqs.weight"] = (llama3_divisors(config), Type.F32)

        stacks = defaultdict(dict)
        for name, tensor in weights.items():
            if expert := re.fullmatch(r"(.*experts\.)(\d+)\.(\w+)\.weight", name):
                stacks[expert[1]][int(expert[2]), expert[3]] = tensor
            elif "kv_b_proj" in name and not fused_latent:
                self._store_halves(name, tensor)
            elif self.architecture == "llama" and re.search("[qk]_proj", name):
                halves = tensor.reshape(-1, 2, config["head_dim"] // 2, *tensor.shape[1:])
                self._store_view(name, halves.swapaxes(1, 2), tensor.shape)
            else:
                self._store_view(name, tensor, tensor.shape)
        for prefix, experts in stacks.items():
            self._store_experts(prefix, experts, fused_experts)
        save_file(weights, folder / "model.safetensors", {"format": "pt"})

    def write(self, path, changes=None, **options):
        return write_gguf(path, self.architecture, self.keys | (changes or {}), self.tensors, **options)

    def _store(self, name, tensor):
        """Returns what the stored tensor dequantises to."""
        kind = Type.F32
        if tensor.ndim > 1 and not name.endswith(("mlp.gate.weight", "weights_proj.weight")):
            fitting = [*self._types, Type.Q8_0, Type.F16]
            kind = next(kind for kind in fitting if tensor.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] == 0)
            self._types.sort(key=kind.__eq__)
        blocks = quantise(tensor, kind, self._generator)
        name = name.replace("e_score_correction_bias", "e_score_correction.bias")
        stored = self._names.get_name(name, (".weight", ".bias"))
        self.tensors[stored or re.sub(r"\D+(\d+).*", r"blk.\1.ffn_gate_up_exps.weight", name)] = (blocks, kind)
        return gguf.dequantize(blocks, kind)

    def _store_view(self, name, view, shape):
        view[...] = self._store(name, view.reshape(shape).copy()).reshape(view.shape)

    def _store_halves(self, name, tensor):
        heads = tensor.reshape(self._config["num_attention_heads"], -1, tensor.shape[-1])
        keys, values = np.split(heads, [self._config["qk_nope_head_dim"]], axis=1)
        for half, view in {"k_b": keys.swapaxes(1, 2), "v_b": values}.items():
            self._store_view(name.replace("kv_b", half), view, view.shape)

    def _store_experts(self, prefix, experts, fused):
        stacks = [["gate", "up"], ["down"]] if fused else [["gate"], ["up"], ["down"]]
        count = len(experts) // 3
        for parts in stacks:
            matrices = [experts[index, f"{part}_proj"] for index in range(count) for part in parts]
            stack = np.stack(matrices).reshape(count, -1, matrices[0].shape[-1])
            restored = self._store(f"{prefix}{'_'.join(parts)}_proj.weight", stack)
            for matrix, values in zip(matrices, restored.reshape(len(matrices), *matrices[0].shape), strict=True):
                matrix[...] = values
