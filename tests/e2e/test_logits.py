"""What the server makes of the logits, at every size and under every sampling parameter, judged by transformers."""

import math
from collections import Counter

import pytest
import torch
from support.checkpoints import make_checkpoint
from support.server import Server
from support.traffic import generation, random_ids, together
from transformers import AutoModelForCausalLM

TOLERANCE = 1e-3
CHUNK = 100
# Every size up to past the pages and row tiles, then around chunks, larger tiles and attention segments.
SIZES = [*range(1, 67), *(edge + step for edge in (96, CHUNK, 128, 192, 2 * CHUNK, 256, 512) for step in (-1, 0, 1))]
PROMPT = random_ids(12, seed=5)
DRAWS = 1500


class Judged:
    def __init__(self, folder, architecture):
        self.folder = make_checkpoint(folder, architecture, dtype="float32")
        self._model = AutoModelForCausalLM.from_pretrained(
            self.folder, dtype=torch.float32, experts_implementation="eager"
        )

    @torch.no_grad()
    def logits(self, ids):
        return self._model(torch.tensor([ids])).logits[0].double()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return Judged(tmp_path_factory.mktemp("llama"), "llama")


@pytest.fixture(scope="module")
def deepseek(tmp_path_factory):
    return Judged(tmp_path_factory.mktemp("deepseek"), "deepseek_v3")


@pytest.fixture(scope="module")
def server(llama):
    with Server(llama.folder, "--kt-cpuinfer", 1) as server:
        yield server


@pytest.mark.parametrize("chunk", [CHUNK, -1])
@pytest.mark.parametrize("name", ["llama", "deepseek"])
def test_logprobs_match_at_every_prompt_size(request, name, chunk):
    model = request.getfixturevalue(name)
    ids = random_ids(max(SIZES), seed=1)
    expected = model.logits(ids).log_softmax(-1)
    with Server(model.folder, "--disable-radix-cache", "--chunked-prefill-size", chunk) as server:
        for size in SIZES:
            reply = server.generate(
                input_ids=ids[:size], sampling_params={"max_new_tokens": 1}, return_logprob=True, top_logprobs_num=5
            )
            logprobs, tokens, _ = zip(*reply["meta_info"]["output_top_logprobs"][0], strict=True)
            assert logprobs == pytest.approx(expected[size - 1, list(tokens)].tolist(), abs=TOLERANCE), size
            assert logprobs == pytest.approx(expected[size - 1].topk(5).values.tolist(), abs=TOLERANCE), size

        reply = server.generate(
            input_ids=ids, sampling_params={"max_new_tokens": 0}, return_logprob=True, logprob_start_len=0
        )
        scores = [logprob for logprob, _, _ in reply["meta_info"]["input_token_logprobs"]]
        assert scores[1:] == pytest.approx(expected[range(len(ids) - 1), ids[1:]].tolist(), abs=TOLERANCE)


def edited(logits, output, frequency_penalty=0, presence_penalty=0, repetition_penalty=1, logit_bias=None, **_):
    """SGLang's order: subtract, scale, add the bias. Only generated tokens count."""
    logits = logits.clone()
    for token, count in Counter(output).items():
        logit = logits[token] - presence_penalty - frequency_penalty * count
        logits[token] = logit / repetition_penalty if logit > 0 else logit * repetition_penalty
    for token, bias in (logit_bias or {}).items():
        logits[int(token)] += bias
    return logits


def distribution(logits, temperature, top_k=None, top_p=1, min_p=0, **_):
    shares, order = (logits / temperature).softmax(-1).sort(descending=True)
    kept = (shares.cumsum(0) - shares <= top_p) & (shares >= min_p * shares[0])
    if top_k:
        kept[top_k:] = False
    return torch.zeros_like(shares).scatter(0, order, shares * kept) / shares[kept].sum()


def draw(server, new_tokens, sampling):
    bodies = [generation(PROMPT, new_tokens, sampling_seed=seed, **sampling) for seed in range(DRAWS)]
    batches = (bodies[start : start + 100] for start in range(0, DRAWS, 100))
    return [reply["output_ids"] for batch in batches for reply in together(server, batch)]


def assert_drawn_from(tokens, shares):
    """Pearson's test, with rare tokens pooled, at a level of about one in a million."""
    seen = torch.bincount(torch.tensor(tokens), minlength=len(shares)).double()
    assert seen[shares == 0].sum() == 0
    expected = shares * len(tokens)
    common = expected >= 10
    cells = [*zip(seen[common], expected[common], strict=True), (seen[~common].sum(), expected[~common].sum())]
    cells = [(count, mean) for count, mean in cells if mean > 0]
    assert len(cells) >= 3
    statistic = sum((count - mean) ** 2 / mean for count, mean in cells)
    assert torch.special.gammaincc(torch.tensor((len(cells) - 1) / 2).double(), statistic / 2) > 1e-6


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 1},
        {"temperature": 0.6},
        {"temperature": 2, "top_k": 6},
        {"temperature": 1.3, "top_p": 0.6},
        {"temperature": 1.5, "min_p": 0.15},
        {"temperature": 1.5, "top_k": 20, "top_p": 0.5, "min_p": 0.02},
        {"temperature": 0.8, "logit_bias": {"10": 6, "11": 5, "12": -100}},
    ],
    ids=str,
)
def test_draws_follow_the_distribution(llama, server, sampling):
    shares = distribution(edited(llama.logits(PROMPT)[-1], [], **sampling), **sampling)
    assert_drawn_from([output[0] for output in draw(server, 1, sampling)], shares)


def test_penalties_shape_the_second_draw(llama, server):
    first = llama.logits(PROMPT)[-1]
    token = int(first.argmax())
    second = llama.logits([*PROMPT, token])[-1]
    # The bias makes the token likely twice running, so its penalty shows.
    bias = math.ceil(second.max() - second[token]) + 2
    sampling = {"temperature": 1, "logit_bias": {str(token): bias}}
    sampling |= {"frequency_penalty": 0.7, "presence_penalty": 0.5, "repetition_penalty": 1.3}
    repeats = [output[1] for output in draw(server, 2, sampling) if output[0] == token]
    assert_drawn_from(repeats, distribution(edited(second, [token], **sampling), **sampling))


@pytest.mark.parametrize(
    "penalties",
    [
        {"frequency_penalty": 0.8},
        {"presence_penalty": -1.5},
        {"repetition_penalty": 1.6},
        {"frequency_penalty": 0.6, "presence_penalty": 1, "repetition_penalty": 0.5, "logit_bias": {"40": 4}},
    ],
    ids=str,
)
def test_greedy_replies_follow_the_penalties(llama, server, penalties):
    prompt = random_ids(100, seed=6)
    output = server.generate(**generation(prompt, 120, **penalties))["output_ids"]
    logits = llama.logits(prompt + output)[len(prompt) - 1 : -1]
    assert output != logits.argmax(-1).tolist()
    for index, token in enumerate(output):
        row = edited(logits[index], output[:index], **penalties)
        assert row[token] > row.max() - TOLERANCE, index


def test_stop_tokens_are_barred_until_the_minimum(server):
    sampling = {"min_new_tokens": 5, "stop_token_ids": [40], "logit_bias": {"40": 100}, "ignore_eos": False}
    meta = server.generate(**generation(PROMPT, 20, **sampling))["meta_info"]
    assert (meta["completion_tokens"], meta["finish_reason"]["matched"]) == (6, 40)
