"""cmake --install, the release archive and shell completion, all from the build that is already there."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.hub import MockHub, private_authority
from support.server import MINKE, REPOSITORY, Server, run_minke

BUILD = MINKE.parent
C_LIBRARY = r"(ld-linux|lib(c|m|dl|rt|pthread|resolv|nss_\w+))\b"


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def configured(name):
    return Path(re.search(f"^{name}:\\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1])


@pytest.fixture(scope="module")
def toolchain():
    return configured("CMAKE_CXX_COMPILER").parents[1]


@pytest.fixture(scope="module")
def unpacked(toolchain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("another place")
    archive = output(REPOSITORY / "packaging/archive.sh", BUILD, toolchain, folder).strip()
    output("tar", "-C", folder, "-xzf", archive)
    return Path(archive.removesuffix(".tar.gz")).rename(folder / "moved away")


def test_cmake_installs_a_working_binary(tmp_path):
    output(configured("CMAKE_COMMAND"), "--install", BUILD, "--prefix", tmp_path)
    assert output(tmp_path / "bin/minke", "--version") == run_minke("--version").stdout
    assert (tmp_path / "share/zsh/site-functions/_minke").read_text() == run_minke("completion", "zsh").stdout
    assert (tmp_path / "lib/systemd/system/minke.service").is_file()


def test_the_archive_names_no_path_of_the_build_machine(unpacked, toolchain):
    files = [path for path in unpacked.rglob("*") if path.is_file()]
    assert [path for path in files if bytes(toolchain) in path.read_bytes()] == []
    assert not any(path.is_symlink() for path in unpacked.rglob("*"))


def test_the_archive_has_the_licences(unpacked):
    packages = [path for path in (unpacked / "share/doc/minke/licences").iterdir() if path.is_dir()]
    assert {"libcurl", "libstdcxx", "openssl", "nlohmann_json", "ca-certificates"} <= {path.name for path in packages}
    assert all(any(path.iterdir()) for path in packages)


def test_the_archive_downloads_and_serves_with_only_its_own_files(unpacked, tiny_llama, tmp_path):
    certificate, tls = private_authority(tmp_path)
    link = tmp_path / "minke"
    link.symlink_to(unpacked / "bin/minke")
    with MockHub(tiny_llama, tls) as hub:
        program = ["env", "-i", f"HF_ENDPOINT={hub.url}", f"HF_HOME={tmp_path}", link]
        assert "certificate" in subprocess.run([*program, "plan", hub.model], capture_output=True, text=True).stderr
        with (unpacked / "share/minke/cacert.pem").open("a") as authorities:
            authorities.write(certificate.read_text())
        with Server(hub.model, program=program) as server:
            reply = server.generate(text="whale", sampling_params={"max_new_tokens": 3, "ignore_eos": True})
            mapped = set(re.findall(r" (/.*\.so.*)", Path(f"/proc/{server.process.pid}/maps").read_text()))
    assert reply["meta_info"]["completion_tokens"] == 3
    foreign = [Path(path).name for path in mapped if not path.startswith(str(unpacked))]
    assert len(foreign) < len(mapped)
    assert [name for name in foreign if not re.match(C_LIBRARY, name)] == []


def bash_completions(script, line):
    code = 'source "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _minke; printf "%s\\n" "${COMPREPLY[@]}"'
    return output("bash", "-c", code, "bash", script, *line.split(" ")).split()


def fish_completions(script, line):
    found = output("fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]", script, line)
    return [entry.split("\t")[0] for entry in found.splitlines()]


def completion_script(shell, folder):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    script = folder / "script"
    script.write_text(run_minke("completion", shell).stdout)
    return script


@pytest.mark.parametrize(("shell", "complete"), [("bash", bash_completions), ("fish", fish_completions)])
def test_commands_flags_and_choices_complete(shell, complete, tmp_path):
    script = completion_script(shell, tmp_path)
    assert complete(script, "minke doc") == ["doctor"]
    assert complete(script, "minke serve --context-l") == ["--context-length"]
    assert complete(script, "minke plan --host-f") == ["--host-facts"]
    assert complete(script, "minke serve --log-level w") == ["warning"]
    assert complete(script, "minke doctor --lo") == ["--log"]


def test_zsh_reads_its_script(tmp_path):
    stand_in = '_arguments() { print -rl -- "$@" }; words=(minke serve ""); CURRENT=3; source $1'
    specifications = output("zsh", "-fc", stand_in, "zsh", completion_script("zsh", tmp_path)).splitlines()
    assert "--port=[The port to listen on; 0 takes a free one]:value:_files" in specifications
