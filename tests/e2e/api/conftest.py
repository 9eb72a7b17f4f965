import pytest
from support.api import openai_client
from support.server import Server


@pytest.fixture(scope="package")
def server(tiny_llama):
    with Server(tiny_llama, "--enable-deterministic-inference", "--served-model-name", "tiny/llama") as running:
        yield running


@pytest.fixture(scope="package")
def client(server):
    with openai_client(server) as connected:
        yield connected


@pytest.fixture(scope="package")
def tokenizer(tiny_llama):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(tiny_llama)


@pytest.fixture(scope="package")
def letters(tokenizer):
    """A logit bias under which the model writes only lower-case letters, one a token."""
    return {str(tokenizer.convert_tokens_to_ids(letter)): 100 for letter in "abcdefghijklmnopqrstuvwxyz"}
