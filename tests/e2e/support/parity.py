"""Compares a server's logprobs with those of transformers."""

from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch.overrides import TorchFunctionMode
from transformers import AutoModelForCausalLM

PROMPT_TOKENS = 300
NEW_TOKENS = 48
# Rows of the logprobs, which follow the tokens at these positions. The late ones lie past an attention segment.
STRETCHES = {
    "early prefill": slice(0, 48),
    "late prefill": slice(PROMPT_TOKENS - 49, PROMPT_TOKENS - 1),
    "decode": slice(PROMPT_TOKENS, PROMPT_TOKENS + NEW_TOKENS - 1),
}


@dataclass
class Trace:
    tokens: list[int]
    logprobs: torch.Tensor  # [position, vocabulary]


def trace(server, vocabulary):
    prompt = torch.randint(vocabulary, (PROMPT_TOKENS,), generator=torch.Generator().manual_seed(1)).tolist()
    reply = server.generate(
        input_ids=prompt,
        sampling_params={"max_new_tokens": NEW_TOKENS, "ignore_eos": True, "sampling_seed": 1},
        return_logprob=True,
        logprob_start_len=0,
        token_ids_logprob=list(range(vocabulary)),
    )
    rows = reply["meta_info"]["input_token_ids_logprobs"][1:] + reply["meta_info"]["output_token_ids_logprobs"]
    return Trace(prompt + reply["output_ids"], torch.tensor([[entry[0] for entry in row] for row in rows]))


def round_to_int8(tensor, group):
    parts = tensor.split(group, dim=-1)
    scales = [part.abs().amax(-1, keepdim=True).clamp_min(1e-30) / 127 for part in parts]
    return torch.cat([(part / scale).round() * scale for part, scale in zip(parts, scales, strict=True)], dim=-1)


class Int8Products(TorchFunctionMode):
    """Plain W8A8, with a scale per weight row and per 128 activations, on the matrices that minke quantises."""

    def __init__(self, model):
        super().__init__()
        kept = ("mlp.gate.weight", "kv_b_proj.weight", "weights_proj.weight")
        self.kept = {weight.data_ptr() for name, weight in model.named_parameters() if name.endswith(kept)}

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.nn.functional.linear and args[1].data_ptr() not in self.kept:
            args = (round_to_int8(args[0], 128), round_to_int8(args[1], args[1].shape[-1]), *args[2:])
        return function(*args, **(kwargs or {}))


@torch.no_grad()
def transformers_logits(folder, tokens, arithmetic="float32", adjust=None):
    dtype = torch.bfloat16 if arithmetic == "bfloat16" else torch.float32
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, experts_implementation="eager")
    if adjust:
        adjust(model)
    with Int8Products(model) if arithmetic == "int8" else nullcontext():
        return model(torch.tensor([tokens[:-1]])).logits[0].float()


def faults(found, folder, arithmetic, adjust=None):
    """The stretches of a trace that are further from transformers in float32 than `arithmetic` excuses.

    Float32 must be within 1e-3 everywhere. Otherwise the limit is 1.5 times transformers' own error in that
    arithmetic, as medians, because one flipped expert moves a position by any amount. `adjust` may change the model.
    """
    logits = transformers_logits(folder, found.tokens, adjust=adjust)
    assert logits.std() >= 2, "flat logits would hide errors"

    def errors(logprobs):
        return (logprobs - logits.log_softmax(-1)).abs().amax(-1)

    ours = errors(found.logprobs)
    if arithmetic == "float32":
        judged = {name: (ours[rows].max(), 1e-3) for name, rows in {**STRETCHES, "anywhere": slice(None)}.items()}
    else:
        theirs = errors(transformers_logits(folder, found.tokens, arithmetic, adjust).log_softmax(-1))
        judged = {name: (ours[rows].median(), 1.5 * theirs[rows].median()) for name, rows in STRETCHES.items()}
    print({name: f"{error:.2g} of {limit:.2g}" for name, (error, limit) in judged.items()})
    return [name for name, (error, limit) in judged.items() if not error <= limit]
