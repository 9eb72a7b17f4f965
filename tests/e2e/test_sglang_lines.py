"""Command lines, config files and environments that were written for SGLang."""

import re

import pytest
from support.server import REPOSITORY, Server, plan, refusal

CONFIG = """\
---
# As SGLang's documentation writes it, and with its Python names.
model-path: {model}
served_model_name: whale
context-length: 1.024e3
tensor-parallel-size: 1
max-running-requests: 3
disable-radix-cache: yes
enable-metrics: false
revision:
cuda-graph-bs: [4, 8]
allowed-origins:
  - https://a.example
  - https://b.example
json-model-override-args: '{{"rms_norm_eps": 1e-6}}'
default-chat-template-kwargs: {{thinking: true, depth: 2, name: "2", stops: [null]}}
"""


def test_a_config_file_gives_flags_that_the_command_line_overrides(tiny_llama, tmp_path):
    file = tmp_path / "server.yaml"
    file.write_bytes(CONFIG.format(model="absent").replace("\n", "\r\n").encode("utf-8-sig"))
    with Server(tiny_llama, "--max-running-requests", 2, "--config", file) as server:
        info = server.client.get("/server_info").json()
    expected = {
        "served_model_name": "whale",
        "context_length": 1024,
        "max_running_requests": 2,
        "disable_radix_cache": True,
        "revision": None,
        "allowed_origins": ["https://a.example", "https://b.example"],
        "json_model_override_args": '{"rms_norm_eps": 1e-6}',
        "default_chat_template_kwargs": '{"thinking":true,"depth":2,"name":"2","stops":[null]}',
    }
    assert {key: info[key] for key in expected} == expected
    assert "Without effect: --cuda-graph-bs." in server.log()


LAUGHS = "".join(f"k{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]\n" for n in range(12))
BAD_CONFIGS = {
    "misspelt": ("contxt-length: 5", "server.yaml, --contxt-length is not a flag"),
    "unsupported": ("enable-lora: true", "--enable-lora is not supported"),
    "no truth": ("disable-radix-cache: maybe", "--disable-radix-cache must be true or false"),
    "two values": ("port: [1, 2]", "--port takes one value"),
    "nested file": ("config: server.yaml", "cannot name a further file"),
    "syntax": ("port: 1\napi-key: canary: x", "not valid YAML at line 2"),
    "command line": ("--api-key canary", "must map the names of flags"),
    "no colon": ("port: 1\napi-key=canary\n", "Line 2 of"),
    "no space": ("port: 1\napi-key:canary\n", "Line 2 of"),
    "misspelt and empty": ("contxt-length:", "--contxt-length is not a flag"),
    "empty key": ("api-key:\n", "--api-key has no value"),
    "key as a comment": ("api-key: #canary\n", "--api-key has no value"),
    "key as an alias": ("api-key: *canary\n", "not valid YAML at line 1"),
    "open quote": ('served-model-name: "whale\napi-key: canary\n', "not valid YAML"),
    "two documents": ("port: 1\n---\napi-key: canary\n", "goes on after its first YAML document"),
    "less indented": ("  port: 1\napi-key: canary\n", "goes on after its first YAML document"),
    "stray comma": (",\napi-key: canary\n", "goes on after its first YAML document"),
    "aliases": (LAUGHS, "expands to more than 1.0 MiB"),
    "cycle": ("k: &a [*a]", "nested more than 32 deep"),
    "deep": ("k: " + "[" * 100_000, "not valid YAML"),
    "large": ("#" * 2**21, "larger than the 1.0 MiB"),
}


@pytest.mark.parametrize(("text", "words"), BAD_CONFIGS.values(), ids=BAD_CONFIGS)
def test_a_bad_config_file_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "server.yaml").write_text(text)
    message = refusal("model", "--config", tmp_path / "server.yaml")
    assert words in message
    assert "canary" not in message


def test_variables_are_honoured_or_listed(tiny_llama):
    longer = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"
    assert not plan(tiny_llama, "--context-length", 4096, env={longer: "0"})["ok"]
    assert f"{longer} must be true or false" in refusal(tiny_llama, env={longer: "perhaps"})
    env = {longer: "True", "SGLANG_HEALTH_CHECK_TIMEOUT": 7, "DEEPEP_MODE": "normal", "HCCL_BUFFSIZE": 800}
    with Server(tiny_llama, "--context-length", 2100, env=env) as server:
        assert server.client.get("/server_info").json()["health_check_timeout"] == 7
        assert len(server.generate(input_ids=[7] * 2090, sampling_params={"max_new_tokens": 1})["output_ids"]) == 1
    assert "Without effect: DEEPEP_MODE, HCCL_BUFFSIZE." in server.log()
    assert "The model was made for 2048 positions" in server.log()


def test_every_flag_of_the_reference_sheet_is_known(shared_data):
    sheet = (shared_data.parent / "reference/sglang-interface.md").read_text()
    tables = sheet[sheet.index("### 1.1") : sheet.index("### 1.6")]
    known = set(re.findall(r"--[\w-]+", (REPOSITORY / "docs/flags.md").read_text()))
    assert set(re.findall(r"`(--[a-z0-9-]+)`", tables)) <= known
