"""Environments in which minke meets another host, or a fault. tests/faults/faults.cpp does the work."""

import ctypes
import re
from pathlib import Path

from support.server import MINKE

PRELOAD = {"LD_PRELOAD": MINKE.parent / "tests" / "libfaults.so"}


def with_proc_files(root, files):
    for name, text in files.items():
        path = root / "proc" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return PRELOAD | {"FAULT_ROOT": root}


def in_cgroup(root, memory="max", cpu="max 100000"):
    group = root / "cgroup"
    group.mkdir(parents=True, exist_ok=True)
    (group / "memory.max").write_text(f"{memory}\n")
    (group / "cpu.max").write_text(f"{cpu}\n")
    mount = f"30 20 0:26 / {group} rw - cgroup2 cgroup2 rw\n"
    return with_proc_files(root, {"self/mountinfo": mount, "self/cgroup": "0::/\n"})


def with_slow_reads(setting, milliseconds):
    """Reads are slow until the file `setting` is removed."""
    setting.write_text(str(milliseconds))
    return PRELOAD | {"FAULT_READ_DELAY": setting}


def signal_engine_thread(server, number):
    pid = server.process.pid
    [thread] = [task for task in Path(f"/proc/{pid}/task").iterdir() if (task / "comm").read_text() == "engine\n"]
    assert ctypes.CDLL(None).tgkill(pid, int(thread.name), number) == 0


def peak_bytes(server):
    return int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024
