"""GGUF variants on a mock hub."""

import pytest
from support.checkpoints import make_checkpoint
from support.gguf_files import Conversion, Type
from support.hub import COMMIT, MockHub, isolated_environment
from support.server import Server, plan, refusal

MODEL = MockHub.model
SINGLE = "tiny.Q8_0.gguf"
PARTS = [f"UD-Q4_K_XL/tiny-UD-Q4_K_XL-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
LISTED = "its GGUF variants are UD-Q4_K_XL, Q8_0."


@pytest.fixture(scope="module")
def repository(tmp_path_factory):

    source = make_checkpoint(tmp_path_factory.mktemp("source"), dtype="float32", hidden_size=96)
    conversion = Conversion(source, tmp_path_factory.mktemp("converted") / "weights", [Type.Q8_0])
    folder = tmp_path_factory.mktemp("repository")
    (folder / "UD-Q4_K_XL").mkdir()
    conversion.write(folder / SINGLE)
    conversion.write(folder / "UD-Q4_K_XL" / "tiny-UD-Q4_K_XL.gguf", split_max_tensors=12)
    return folder


@pytest.fixture
def hub(repository):
    with MockHub(repository) as hub:
        yield hub


@pytest.fixture
def env(hub, tmp_path):
    return isolated_environment(hub, tmp_path)


def cached_files(tmp_path):
    snapshot = tmp_path / "hub" / "models--whales--minke-tiny" / "snapshots" / COMMIT
    return sorted(str(path.relative_to(snapshot)) for path in snapshot.rglob("*") if path.is_file())


def generate(model, env=None):
    with Server(model, env=env) as server:
        return server.generate(text="The whale", sampling_params={"max_new_tokens": 8, "temperature": 0})["output_ids"]


@pytest.mark.parametrize(("choice", "files"), [("q8_0", [SINGLE]), ("UD-Q4_K_XL", PARTS)])
def test_one_variant_is_downloaded_and_then_needs_no_network(hub, env, repository, tmp_path, choice, files):
    expected = generate(repository / SINGLE)
    assert generate(f"{MODEL}:{choice}", env) == expected
    assert cached_files(tmp_path) == files
    assert {seen.name for seen in hub.downloads()} == set(files)
    hub.seen.clear()
    assert generate(f"{MODEL}:{choice}", env) == expected
    assert hub.seen == []


@pytest.mark.parametrize("faults", [[], ["cut", 503], ["no ranges"] * 20])
def test_the_plan_is_exact_before_any_download(hub, env, repository, tmp_path, faults):
    hub.faults[PARTS[0]] = faults
    report = plan(f"{MODEL}:UD-Q4_K_XL", env=env)
    assert report["host"]["weights"] == plan(repository / SINGLE)["host"]["weights"]
    assert report["download_bytes"] == sum(len(hub.files[name]) for name in PARTS)
    assert cached_files(tmp_path) == []


def test_without_a_choice_the_variants_are_listed(hub, env):
    hub.files["../outside-F16.gguf"] = b""
    assert LISTED in refusal(MODEL, env=env)
    assert f"has no single variant Q4_K; {LISTED}" in refusal(f"{MODEL}:Q4_K", env=env)
    assert "HF_HUB_OFFLINE" in refusal(f"{MODEL}:Q8_0", env=env | {"HF_HUB_OFFLINE": 1})
    assert hub.downloads() == []


def test_they_are_listed_beside_the_originals_small_files(hub, env, tiny_llama):
    hub.files |= {path.name: path.read_bytes() for path in tiny_llama.iterdir() if path.suffix != ".safetensors"}
    assert LISTED in refusal(MODEL, env=env)


def test_a_variant_that_cannot_run_is_refused_before_it_is_downloaded(hub, env, tmp_path):
    hub.files[SINGLE] = hub.files[SINGLE][:-100]
    assert f"{SINGLE} of {MODEL} is truncated" in refusal(f"{MODEL}:Q8_0", env=env)
    del hub.files[PARTS[1]]
    assert f"has no {PARTS[1]}" in refusal(f"{MODEL}:UD-Q4_K_XL", env=env)
    assert cached_files(tmp_path) == []
