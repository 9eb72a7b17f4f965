"""Downloads from a mock hub, and the cache that minke shares with huggingface_hub."""

import base64
import fcntl
import json
import resource
import shutil
import time
from urllib.parse import urlsplit

import huggingface_hub
import pytest
from support.hub import COMMIT, MockHub, blob_hash, isolated_environment, private_authority
from support.server import READY, Server, plan, refusal

MODEL = MockHub.model
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
TOKEN = "hf_canary"


@pytest.fixture
def hub(tiny_llama):
    with MockHub(tiny_llama) as hub:
        yield hub


@pytest.fixture
def env(hub, tmp_path):
    return isolated_environment(hub, tmp_path)


@pytest.fixture
def cached(tmp_path):
    return tmp_path / "hub" / "models--whales--minke-tiny"


def serve(env, *flags):
    with Server(MODEL, *flags, env=env) as server:
        assert server.generate(text="The whale", sampling_params={"max_new_tokens": 1})["output_ids"]
        return server.log()


def weights_hash(hub):
    return blob_hash(WEIGHTS, hub.files[WEIGHTS])


def test_a_hub_that_answers_slowly_is_not_taken_for_stuck_storage(hub, env, sharded_llama):
    hub.files = {path.name: path.read_bytes() for path in sharded_llama.iterdir()}
    hub.seconds_per_shard = 2.5 / sum(name.endswith(".safetensors") for name in hub.files)
    assert "Nothing has moved" not in serve(env, "--soft-watchdog-timeout", 2)


def test_downloads_only_what_it_needs_at_one_commit_and_then_needs_no_network(hub, env, sharded_llama, cached):
    hub.files = {path.name: path.read_bytes() for path in sharded_llama.iterdir()}
    needed = set(hub.files)
    hub.files |= {"consolidated.safetensors": b"twin", "onnx/model.onnx": b"twin", "README.md": b"hello"}
    serve(env)
    assert {path.name for path in (cached / "snapshots" / COMMIT).iterdir()} == needed
    assert len([seen for seen in hub.seen if seen.revision != COMMIT]) <= 2
    assert {seen.revision for seen in hub.seen if seen.method == "GET"} == {COMMIT}

    hub.seen.clear()
    serve(env)
    assert hub.seen == []


def test_a_tiktoken_vocabulary_is_downloaded_in_place_of_tokenizer_json(hub, env):
    del hub.files["tokenizer.json"], hub.files["tokenizer_config.json"]
    hub.files["tiktoken.model"] = b"".join(b"%s %d\n" % (base64.b64encode(bytes([i])), i) for i in range(256))
    serve(env)
    hub.seen.clear()
    serve(env)
    assert hub.seen == []


def test_huggingface_hub_reads_our_cache(hub, env, tmp_path):
    serve(env)
    cache = tmp_path / "hub"
    for name, content in hub.files.items():
        with open(huggingface_hub.hf_hub_download(MODEL, name, cache_dir=cache, local_files_only=True), "rb") as file:
            assert file.read() == content
    assert huggingface_hub.try_to_load_from_cache(MODEL, INDEX, cache) is huggingface_hub._CACHED_NO_EXIST
    report = huggingface_hub.scan_cache_dir(cache)
    assert report.warnings == []
    assert [(repo.repo_id, list(repo.refs), repo.nb_files) for repo in report.repos] == [
        (MODEL, ["main"], len(hub.files))
    ]


def test_we_read_huggingface_hubs_cache(hub, env, tmp_path):
    for name in hub.files:
        huggingface_hub.hf_hub_download(MODEL, name, cache_dir=tmp_path / "hub", endpoint=hub.url, token=False)
    hub.seen.clear()
    serve(env)
    assert hub.seen == []


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HUB_CACHE", ""), ("XDG_CACHE_HOME", "huggingface/hub"), ("HOME", ".cache/huggingface/hub")],
)
def test_the_cache_is_where_the_environment_says(env, tmp_path, variable, below):
    assert plan(MODEL, env=env | {"HF_HOME": None, "HOME": tmp_path / "home", variable: tmp_path})["ok"]
    assert (tmp_path / below / "models--whales--minke-tiny/refs/main").read_text() == COMMIT


def test_plan_fetches_no_weight(hub, env, tmp_path):
    hub.branches = ["refs/pr/1"]
    report = plan(MODEL, "--revision", "refs/pr/1", "--download-dir", tmp_path / "other", env=env)
    assert report["download_bytes"] == len(hub.files[WEIGHTS])
    assert hub.downloads() == []
    assert (tmp_path / "other/models--whales--minke-tiny/refs/refs/pr/1").read_text() == COMMIT


def test_memory_and_disk_are_checked_before_any_weight(hub, env):
    huge = json.dumps({"hidden_size": 60000, "intermediate_size": 600000, "num_hidden_layers": 500})
    assert "of RAM" in refusal(MODEL, "--json-model-override-args", huge, env=env)
    hub.false_headers[WEIGHTS] = {"X-Linked-Size": 2**48}
    assert "needs 256.0 TiB of disk" in refusal(MODEL, env=env)
    assert hub.downloads() == []


def test_a_disk_that_fills_during_a_download_is_named_and_the_next_run_carries_on(hub, env):
    room = len(hub.files[WEIGHTS]) // 2
    words = refusal(MODEL, env=env, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert "cannot be written: File too large" in words
    serve(env)


def test_a_broken_download_carries_on(hub, env):
    hub.faults[WEIGHTS] = ["cut", 503, "silence"]
    serve(env | {"HF_HUB_DOWNLOAD_TIMEOUT": 1})
    rest = f"bytes={len(hub.files[WEIGHTS]) // 2}-"
    assert [seen.headers.get("Range") for seen in hub.downloads()] == [None, rest, rest, rest]


def test_a_store_without_ranges_sends_it_all_again(hub, env):
    hub.faults[WEIGHTS] = ["cut", "no ranges"]
    serve(env)
    assert ["Range" in seen.headers for seen in hub.downloads()] == [False, True, False]


def test_a_stopped_download_is_resumed_by_the_next_run(hub, env, cached):
    hub.faults[WEIGHTS] = ["stall"]
    half = len(hub.files[WEIGHTS]) // 2
    partial = cached / "blobs" / f"{weights_hash(hub)}.incomplete"
    with Server(MODEL, env=env, wait=False) as server:
        deadline = time.monotonic() + 30
        while not (partial.exists() and partial.stat().st_size == half):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert server.client.get("/health").status_code == 503
        server.process.terminate()
        assert server.process.wait(timeout=5) == 0
    serve(env)
    assert hub.downloads()[-1].headers["Range"] == f"bytes={half}-"


def test_a_damaged_partial_file_is_fetched_afresh(hub, env, cached):
    (cached / "blobs").mkdir(parents=True)
    (cached / "blobs" / f"{weights_hash(hub)}.incomplete").write_bytes(b"rubbish")
    serve(env)
    assert (cached / "blobs" / weights_hash(hub)).read_bytes() == hub.files[WEIGHTS]


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_a_file_with_the_wrong_hash_never_enters_the_cache(hub, env, cached, name):
    hub.faults[name] = ["corrupt"]
    assert f"{name} of {MODEL} does not have the hash" in refusal(MODEL, env=env)
    assert not list(cached.glob(f"blobs/{blob_hash(name, hub.files[name])}*"))
    serve(env)


def test_waits_for_another_download_of_the_same_file(hub, env, cached):
    lock = cached.parent / ".locks" / cached.name / f"{weights_hash(hub)}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with Server(MODEL, env=env, wait=False) as server:
            server.wait_for_log("Waiting for the download of another process")
            (cached / "blobs" / weights_hash(hub)).write_bytes(hub.files[WEIGHTS])
            fcntl.flock(held, fcntl.LOCK_UN)
            server.wait_for_log(READY)
    assert hub.downloads() == []


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_alone(hub, env, tmp_path, source):
    hub.token = TOKEN
    assert "is gated" in refusal(MODEL, env=env)
    if source == "file":
        (tmp_path / "token").write_bytes(f"{TOKEN}\r\n".encode("utf-8-sig"))
    log = serve(env | {"HF_TOKEN": TOKEN if source == "variable" else None}, "--log-level", "debug")
    assert TOKEN not in log
    assert hub.downloads()
    assert TOKEN not in str([seen for seen in hub.seen if seen.server == "store"])


def test_a_malformed_token_is_neither_sent_nor_shown(hub, env):
    message = refusal(MODEL, env=env | {"HF_TOKEN": f"{TOKEN}\r\nX-Other: 1"})
    assert "HF_TOKEN" in message
    assert TOKEN not in message
    assert hub.seen == []


def test_names_from_the_hub_stay_inside_the_cache(hub, env, tmp_path):
    hub.false_headers["config.json"] = {"X-Repo-Commit": "../../../escaped"}
    assert "which commit" in refusal(MODEL, env=env)
    hub.false_headers = {WEIGHTS: {"X-Linked-Etag": '"../../../escaped"'}}
    assert "cannot be verified" in refusal(MODEL, env=env)
    shutil.rmtree(tmp_path / "hub")
    hub.files[INDEX] = json.dumps({"weight_map": {"a": "../../../../escaped"}}).encode()
    assert "outside the model's folder" in refusal(MODEL, env=env)
    assert "not the name of a revision" in refusal(MODEL, "--revision", "../../../escaped", env=env)
    assert not list(tmp_path.rglob("escaped*"))


def test_offline_uses_the_cache_or_says_what_it_lacks(hub, env):
    offline = env | {"HF_HUB_OFFLINE": "True"}
    assert "HF_HUB_OFFLINE" in refusal(MODEL, env=offline)
    assert hub.seen == []
    assert plan(MODEL, env=env)["ok"]
    hub.seen.clear()
    assert f"{WEIGHTS} of {MODEL} is not in" in refusal(MODEL, env=offline)
    assert hub.seen == []


def test_what_the_hub_lacks_is_named(hub, env):
    assert "whales/orca is neither a folder nor a model" in refusal("whales/orca", env=env)
    assert "has no revision v9" in refusal(MODEL, "--revision", "v9", env=env)
    del hub.files[WEIGHTS]
    assert f"has no {WEIGHTS}" in refusal(MODEL, env=env)


def test_a_proxy_is_used_and_its_password_is_not_shown(hub, env, tiny_llama):
    with MockHub(tiny_llama) as proxy:
        address = f"http://user:canary@{urlsplit(proxy.url).netloc}"
        assert plan(MODEL, env=env | {"HTTP_PROXY": address})["ok"]
        assert proxy.seen
        assert hub.seen == []
        proxy.model = "whales/none"
        message = refusal("whales/orca", env=env | {"HF_ENDPOINT": address})
        assert "canary" not in message
        assert proxy.url in message


def test_a_private_authority_is_trusted_only_when_named(env, tiny_llama, tmp_path):
    certificate, tls = private_authority(tmp_path)
    with MockHub(tiny_llama, tls) as hub:
        env |= {"HF_ENDPOINT": hub.url}
        assert "certificate" in refusal(MODEL, env=env)
        for variable in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]:
            assert plan(MODEL, env=env | {variable: certificate, "HF_HOME": tmp_path / variable})["ok"]
