"""Commands, help and flags."""

import re

import pytest
from support.server import REPOSITORY, Server, plan, run_minke


def test_version_and_help():
    assert re.fullmatch(r"minke \d+\.\d+\.\d+\n", run_minke("--version").stdout)
    assert all(command in run_minke("--help").stdout for command in ["serve", "plan", "chat"])
    for command in ["serve", "plan"]:
        result = run_minke(command, "--model", "absent", "--help")
        assert result.returncode == 0
        assert "--port N  (default: 30000)" in result.stdout


@pytest.mark.parametrize("arguments", [[], ["sreve"], ["serve"]])
def test_an_incomplete_command_is_refused(arguments):
    result = run_minke(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr


def test_an_error_is_one_line_and_its_fix_another():
    result = run_minke("serve", "model", "--context\n-length", 5)
    assert result.stderr.splitlines() == [
        r"error: --context\x0a-length is not a flag of minke.",
        "  fix: the nearest is --context-length; --help lists them.",
    ]


def test_the_flags_page_is_current():
    assert (REPOSITORY / "docs/flags.md").read_text() == run_minke("serve", "--help=markdown").stdout


@pytest.mark.parametrize("page", ["models", "starting", "migrating-from-sglang"])
def test_every_flag_in_the_docs_is_known(page):
    text = (REPOSITORY / f"docs/{page}.md").read_text()
    named = set(re.findall(r"(?<![\w-])--[a-z][\w-]+", text)) - {"--json", "--host-facts", "--dp", "--mem-fraction"}
    assert named <= set(re.findall(r"--[\w-]+", (REPOSITORY / "docs/flags.md").read_text()))


def test_a_gpu_command_line_starts_and_says_what_it_ignores(tiny_llama):
    ignored = "--attention-backend triton --disable-cuda-graph --mem-fraction-static 0.80 --cuda-graph-max-bs 4"
    honoured = "--tp 1 --max-running-requests 8 --context-len 1Ki --served-model-name whale --api-key canary"
    with Server(tiny_llama, *ignored.split(), *honoured.split()) as server:
        reply = server.client.get("/server_info", headers={"Authorization": "Bearer canary"})
    line = "Without effect: --attention-backend, --disable-cuda-graph, --mem-fraction-static, --cuda-graph-max-bs."
    assert line in server.log()
    expected = {"max_running_requests": 8, "context_length": 1024, "served_model_name": "whale", "quantization": None}
    assert {key: reply.json()[key] for key in expected} == expected
    assert "canary" not in reply.text + server.log()


def test_a_bad_flag_is_a_problem_in_the_json_plan(tiny_llama):
    [problem] = plan(tiny_llama, "--device", "cuda")["problems"]
    assert problem["code"] == "flags"
    assert "--device cpu" in problem["fix"]


def test_the_log_level_hides_all_but_what_scripts_wait_for(tiny_llama):
    with Server(tiny_llama, "--log-level", "error", "--trust-remote-code") as server:
        assert len(server.log().splitlines()) == 2
