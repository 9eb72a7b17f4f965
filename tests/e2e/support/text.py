"""Drives the text room through its probe, and makes the tokenizers and texts that it is compared on."""

import json
import random
import subprocess

from support.server import MINKE
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers


class RefusedError(Exception):
    """minke raised an InputError."""


class TextProbe:
    def __enter__(self):
        program = MINKE.parent / "tests" / "text_probe"
        self._process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=30)

    def ask(self, action, **fields):
        self._process.stdin.write(json.dumps({"action": action, **fields}).encode() + b"\n")
        self._process.stdin.flush()
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise RefusedError(reply["error"])
        return reply["result"]

    def load(self, folder, template_file="", model_type=""):
        return self.ask("load", folder=str(folder), template_file=str(template_file), model_type=model_type)

    def chat(self, messages, tools=None, add_generation_prompt=True, continue_final_message=False, **variables):
        return self.ask(
            "chat",
            messages=messages,
            tools=tools,
            variables=variables,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
        )


def _qwen_split(digits):
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def _splits(*patterns):
    return [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]


PRE_TOKENIZERS = {
    "deepseek_v2": [
        *_splits(
            "[\r\n]",
            r"\s?[A-Za-zµÀ-ÖØ-öø-ƺΑ-ωА-я]+",
            r"\s?[!-/:-~！-／：-～‘-‟　-。]+",
            r"\s+$",
            "[一-龥ࠀ-一가-\ud7ff]+",
        ),
        pre_tokenizers.Digits(individual_digits=True),
    ],
    "deepseek_v3": _splits(
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ),
    "qwen": _splits(_qwen_split(r"\p{N}")),
    "llama3": _splits(_qwen_split(r"\p{N}{1,3}")),
    # What the others leave out: a literal, escapes by code, empty matches, runs of digits and dropped gaps.
    "rare_options": [
        pre_tokenizers.Split(".", "isolated"),
        *_splits(r"[\u0430-\x{44F}]+|(?=Z)"),
        pre_tokenizers.Digits(individual_digits=False),
        pre_tokenizers.Split(Regex(r"[\P{Cc}&&[^~]]+"), "removed", invert=True),
    ],
}

BOS, EOS = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
SPECIAL_TOKENS = [BOS, EOS, "<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|user|>"]
ROLE_MARKERS = ["<｜User｜>", "<｜Assistant｜>", "<｜tool▁output▁end｜>"]  # as in DeepSeek's files, not flagged special
OTHER_ADDED_TOKENS = [
    AddedToken("<think>", normalized=True),
    AddedToken("</think>", normalized=True),
    AddedToken("<tool_call>", normalized=False),
    AddedToken("<tool", normalized=False),
    AddedToken("[left]", lstrip=True, normalized=False),
    AddedToken("[right]", rstrip=True, normalized=True),
    AddedToken("[caf\u00e9 \u4e00]", normalized=True),
]

WORDS = """
the quick brown fox Hello world tokenization Z ZZZZ x = f(x); 0 7 42 2024 1234567 3.14 ... !!! ~ _id
's 'S 'll 'LL 'ſ don't привет Ωμέγα 你好 世界 こんにちは カタカナ 한국어 مرحبا नमस्ते ไทย ٣٤٥ Ⅷ ½ ² ， 。 “
"""
FRAGMENTS = [
    *WORDS.split(),
    *[" ", " ", " ", "  ", "     ", "\t", "\n", "\n\n", "\r\n", " \n ", "\v", "\f", "\x00", "\x04", "\x1c", "\x7f"],
    *"\x85\xa0\xad\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff\ufffd\ue000\U0010ffff",
    # Composition: marks out of order, singletons, exclusions and Hangul.
    *["e\u0301", "\u00e9", "\u0301", "a\u0323\u0307", "a\u0307\u0323", "\u212b", "\u0958", "\u0344", "\u2000"],
    *["\u1100\u1161\u11a8", "\uac00", "\u11a8", "\u11a7", "\u0b47\u0b3e", "\ufb01", "[cafe\u0301 \u4e00]"],
    *["😀", "👩\u200d👩\u200d👧", "🇳🇴", "❤\ufe0f", "𝐀", "𠀀", "<", "<|", "|>", "<|im_", "<repo_name>"],
]


def nasty_texts(seed, count, with_added_tokens=True):
    generator = random.Random(seed)
    fragments = FRAGMENTS
    if with_added_tokens:
        fragments = fragments + SPECIAL_TOKENS + ROLE_MARKERS + [token.content for token in OTHER_ADDED_TOKENS]

    def fragment():
        if generator.random() < 0.03:
            return chr(generator.choice([generator.randrange(0x800), generator.randrange(0x3400, 0xA400)]))
        return generator.choice(fragments) * generator.choice([1, 1, 1, 1, 2, 5])

    return ["".join(fragment() for _ in range(generator.randrange(30))) for _ in range(count)]


def train_tokenizer(pipeline):
    tokenizer = Tokenizer(models.BPE(ignore_merges=pipeline == "llama3"))
    if pipeline == "qwen":
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [*PRE_TOKENIZERS[pipeline], pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=2000,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=SPECIAL_TOKENS,
        show_progress=False,
    )
    tokenizer.train_from_iterator(nasty_texts(seed=0, count=1500, with_added_tokens=False), trainer)
    tokenizer.add_tokens([AddedToken(marker, normalized=True) for marker in ROLE_MARKERS] + OTHER_ADDED_TOKENS)
    single = {"llama3": f"{BOS} $A", "rare_options": f"{BOS} $A {EOS}"}.get(pipeline)
    if single:
        wrap = processors.TemplateProcessing(single=single, special_tokens=[(BOS, 0), (EOS, 1)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), wrap])
    if pipeline == "llama3":
        # Without its later merges, some words can be reached only by ignore_merges.
        file = json.loads(tokenizer.to_str())
        del file["model"]["merges"][900:]
        tokenizer = Tokenizer.from_str(json.dumps(file))
    return tokenizer
