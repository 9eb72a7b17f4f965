"""Checks every source file. `./run lint` provides the tools and the compile commands; `--fix` also reformats."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "lint"
# clang-tidy takes minutes, so a file that passed is checked again only when something that it reads has changed.
PASSED = Path(os.environ["CCACHE_DIR"]).parent / "clang-tidy-passed"


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, check=False).returncode == 0


def sources(*patterns: str) -> list[str]:
    listed = output("git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns).splitlines()
    return [name for name in listed if Path(name).exists()]


@cache
def tidy_command() -> list[str]:
    """clang-tidy, pointed at the headers that GCC builds with."""
    gcc = Path(output("g++", "-print-libgcc-file-name")).resolve().parent
    flags = [
        f"--gcc-install-dir={gcc}",
        f"--sysroot={output('g++', '-print-sysroot')}",
        f"-isystem{gcc.parents[3]}/include",
    ]
    return ["clang-tidy", "--quiet", *(f"--extra-arg={flag}" for flag in [*flags, "-Wno-unknown-warning-option"])]


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def included(path: Path, found: set[Path]) -> set[Path]:
    """Adds the file and the project's headers that it reaches. The toolchain's are pinned by its environment."""
    if path.exists() and path not in found:
        found.add(path)
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            for folder in (path.parent, ROOT / "src", ROOT / "tests" / "unit", ROOT):
                included(folder / name, found)
    return found


def tidy(entry: dict[str, str]) -> bool:
    inputs = included(Path(entry["file"]), {ROOT / ".clang-tidy", ROOT / "tools" / "environment.yml"})
    key = [entry["command"].replace(str(ROOT), ""), *tidy_command(), *map(digest, sorted(inputs))]
    stamp = PASSED / hashlib.sha256("\n".join(key).encode()).hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run([*tidy_command(), "-p", BUILD, entry["file"]], check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def tidy_all() -> bool:
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(tidy, json.loads((BUILD / "compile_commands.json").read_text()))))


def main() -> int:
    fix = "--fix" in sys.argv
    results = {
        "clang-format": passes(
            "clang-format", *(["-i"] if fix else ["--dry-run", "-Werror"]), *sources("*.cpp", "*.h")
        ),
        "ruff check": passes("ruff", "check", "--quiet", *(["--fix"] if fix else [])),
        "ruff format": passes("ruff", "format", "--quiet", *([] if fix else ["--diff"])),
        "mypy": passes("mypy", "--no-error-summary"),
        "shellcheck": passes("shellcheck", "--external-sources", *sources("run", ".ci/run", "*.sh")),
        "clang-tidy": tidy_all(),
    }
    failed = [name for name, passed in results.items() if not passed]
    print(f"The lint failed: {', '.join(failed)}." if failed else "The lint passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
