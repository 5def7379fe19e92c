"""Small problems and submissions, and a view of the processes that judge them."""

import contextlib
import secrets
import time
from pathlib import Path

from kevalcli.intake import load_problem, load_submission

PROBLEM = """\
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return (x - 0.5).relu()

def get_inputs():
    return [torch.rand(64, 64)]

def get_init_inputs():
    return []
"""
DOUBLE = """\
import torch

def reference(x):
    return x * 2

def get_inputs(n=64):
    return [torch.randn(n)]
"""
QUICK = {"no_timing": True, "probes": False, "trials": 2}


def model(forward, above=""):
    head = f"import os, time, torch\n{above}\n"
    return f"{head}class ModelNew(torch.nn.Module):\n    def forward(self, x):\n        {forward}\n"


RIGHT = model("return (x - 0.5).clamp(min=0)")
WRONG = model("return x - 0.5")
HANGS = model("time.sleep(3600)")
CRASHES = model("os.abort()")


def cpp(body="return (x - 0.5).relu();"):
    """Each is unbuilt, whatever the cache holds."""
    source = f"// {secrets.token_hex(8)}\ntorch::Tensor run(torch::Tensor x) {{ {body} }}"
    build = f"ext = load_inline('shifted', {source!r}, functions=['run'])"
    return model("return ext.run(x)", f"from torch.utils.cpp_extension import load_inline\n{build}")


def submission(source, problem=PROBLEM):
    return load_submission(source, load_problem(problem))


def children(pid):
    found = set()
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found |= set(map(int, path.read_text().split()))
    return found


def family(*pids):
    return {member for pid in pids for member in (pid, *family(*children(pid)))}


def running(pids):
    alive = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX":
                alive.add(pid)
    return alive


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
