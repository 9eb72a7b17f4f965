"""A real model against transformers in float32, on prose from Python's own manual."""

import math
from pydoc_data.topics import topics

import gguf
import pytest
import torch
from support.parity import transformers_logits
from support.server import Server
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

TOKENS = 4000


@pytest.fixture(scope="module")
def text_ids(real_model):
    text = "".join(topics[name] for name in ["execmodel", "objects", "import", "typesmodules", "truth"])
    ids = PreTrainedTokenizerFast.from_pretrained(real_model)(text).input_ids[: TOKENS + 1]
    assert len(ids) == TOKENS + 1
    return ids


def perplexity_of(logits, text_ids):
    return torch.nn.functional.cross_entropy(logits, torch.tensor(text_ids[1:])).exp().item()


def served_perplexity(model, text_ids, flags):
    with Server(model, *flags) as server:
        reply = server.generate(
            input_ids=text_ids, sampling_params={"max_new_tokens": 0}, return_logprob=True, logprob_start_len=0
        )
    logprobs = [entry[0] for entry in reply["meta_info"]["input_token_logprobs"][1:]]
    assert len(logprobs) == TOKENS
    return math.exp(-sum(logprobs) / TOKENS)


@pytest.fixture(scope="module")
def float32_perplexity(real_model, text_ids):
    return perplexity_of(transformers_logits(real_model, text_ids), text_ids)


INT8 = ["--quantization", "w8a8_int8"]


@pytest.mark.parametrize(
    ("flags", "limit"), [([], 0.003), (INT8, 0.01), ([*INT8, "--kv-cache-dtype", "fp8_e4m3"], 0.01)]
)
def test_perplexity_is_close_to_float32(real_model, text_ids, float32_perplexity, flags, limit):
    perplexity = served_perplexity(real_model, text_ids, flags)
    print(f"perplexity {perplexity:.4f}, and {float32_perplexity:.4f} in float32")
    assert perplexity == pytest.approx(float32_perplexity, rel=limit)


@torch.no_grad()
def test_four_bits_are_no_worse_than_the_larger_q4_1(real_model, text_ids):
    model = AutoModelForCausalLM.from_pretrained(real_model, dtype=torch.float32)
    for name, weight in model.named_parameters():
        if ".mlp." in name:
            codes = gguf.quants.quantize(weight.numpy(), gguf.GGMLQuantizationType.Q4_1)
            weight.copy_(torch.from_numpy(gguf.quants.dequantize(codes, gguf.GGMLQuantizationType.Q4_1)))
    theirs = perplexity_of(model(torch.tensor([text_ids[:-1]])).logits[0], text_ids)
    ours = served_perplexity(real_model, text_ids, ["--quantization", "w4a8"])
    print(f"perplexity {ours:.4f}, and {theirs:.4f} with Q4_1")
    assert ours <= theirs
