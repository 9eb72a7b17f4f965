"""Tiny random checkpoints, written by transformers itself."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

BEGIN, TURN_START, TURN_END = "<|begin|>", "<|im_start|>", "<|im_end|>"

TEMPLATE = """{{- bos_token }}
{%- if tools %}{{ '<|im_start|>tools\\n' + tools | tojson + '<|im_end|>\\n' }}{% endif %}
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
    {%- for call in message.tool_calls or [] %}
        {{- '<call>' + call.function.name + ' ' + call.function.arguments | tojson + '</call>' }}
    {%- endfor %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""

CORPUS = "The whale surfaced near the boat, and then the others came to see what the first one had found there."

# No width is a multiple of a vector, a panel or a quantisation group. The vocabulary exceeds the tokenizer's.
COMMON = {
    "vocab_size": 331,
    "hidden_size": 150,
    "intermediate_size": 211,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
YARN = {"rope_type": "yarn", "rope_theta": 10000.0, "factor": 32.0, "original_max_position_embeddings": 64}
LLAMA3 = {**YARN, "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
DEEPSEEK = {
    "num_attention_heads": 5,
    "num_key_value_heads": 5,
    "kv_lora_rank": 45,
    "qk_nope_head_dim": 19,
    "qk_rope_head_dim": 14,
    "v_head_dim": 21,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 37,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
}
# With few heads, many positions would be tied at a rating of zero.
SPARSE = {
    **DEEPSEEK,
    "q_lora_rank": 53,
    "n_shared_experts": 1,
    "index_n_heads": 27,
    "index_head_dim": 23,
    "index_topk": 40,
}
ARCHITECTURES = {
    "llama": {"head_dim": 26, "rope_parameters": LLAMA3},
    "qwen2": {"hidden_size": 156, "tie_word_embeddings": True, "rope_parameters": YARN},
    "qwen3": {"head_dim": 38},
    "qwen3_moe": {
        "head_dim": 22,
        "moe_intermediate_size": 43,
        "num_experts": 7,
        "num_experts_per_tok": 3,
        "norm_topk_prob": True,
        "mlp_only_layers": [1],
    },
    "deepseek_v2": {
        **DEEPSEEK,
        # transformers' V2 cannot slice its rotated parts at odd offsets.
        "kv_lora_rank": 46,
        "qk_nope_head_dim": 18,
        "q_lora_rank": None,
        "n_shared_experts": 2,
        "topk_method": "group_limited_greedy",
        "routed_scaling_factor": 1.5,
        "rope_parameters": {**YARN, "mscale": 0.9, "mscale_all_dim": 0.707},
    },
    "deepseek_v3": {
        **DEEPSEEK,
        "q_lora_rank": 53,
        "n_shared_experts": 1,
        "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0},
    },
    "deepseek_v32": {**SPARSE, "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0}},
    "glm_moe_dsa": {**SPARSE, "n_group": 1, "topk_group": 1, "indexer_types": ["full", "full", "shared"]},
}


def write_tokenizer(folder):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=[BEGIN, TURN_START, TURN_END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single=f"{BEGIN} $A", special_tokens=[(BEGIN, 0)])
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=BEGIN, eos_token=TURN_END)
    wrapped.chat_template = TEMPLATE
    wrapped.save_pretrained(folder)


@torch.no_grad()
def randomise(model, seed):
    """Makes every tensor matter: a fresh model has unit norms, zero biases and nearly flat logits."""
    generator = torch.Generator().manual_seed(seed)
    head = model.get_output_embeddings().weight
    for name, tensor in model.state_dict().items():
        noise = torch.randn(tensor.shape, generator=generator)
        if "norm" in name:
            tensor.copy_(1 + 0.3 * noise)
        elif tensor.dim() == 1:
            tensor.copy_(0.3 * noise)
        elif tensor.data_ptr() == head.data_ptr():
            tensor.copy_(2.5 * noise / tensor.shape[-1] ** 0.5)
        elif "embed_tokens" in name:
            tensor.copy_(noise)
        else:
            tensor.copy_(noise / tensor.shape[-1] ** 0.5)


def make_checkpoint(folder, architecture="llama", dtype="bfloat16", seed=0, max_shard_size=None, **config_overrides):
    folder = Path(folder)
    config = AutoConfig.for_model(architecture, **{**COMMON, **ARCHITECTURES[architecture], **config_overrides})
    model = AutoModelForCausalLM.from_config(config)
    randomise(model, seed)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=max_shard_size or "1GB")
    write_tokenizer(folder)
    return folder
