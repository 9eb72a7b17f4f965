from pathlib import Path

import pytest
from support.server import REPOSITORY

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    # Imported here so that tests without a checkpoint do not wait for torch.
    from support.checkpoints import make_checkpoint

    return make_checkpoint(tmp_path_factory.mktemp("tiny_llama"))


@pytest.fixture(scope="session")
def sharded_llama(tmp_path_factory):
    from support.checkpoints import make_checkpoint

    return make_checkpoint(tmp_path_factory.mktemp("sharded_llama"), max_shard_size="500KB")


@pytest.fixture(scope="session")
def real_model():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["*/*"]))


@pytest.fixture(scope="session")
def shared_data():
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the published configs and templates in ../shared/data")
    return folder
