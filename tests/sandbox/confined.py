"""Run one of attempts.py under chosen layers of the sandbox."""

import fcntl
import sys
import time
from pathlib import Path

import pytest

from kevalcli.sandbox.command import available_layers, launch
from kevalcli.sandbox.policy import SandboxPolicy, clean_environment
from kevalcli.sandbox.process import Sandbox

ATTEMPTS = Path(__file__).with_name("attempts.py")


def need(layers):
    """`layers` are joined by "+". Skips the test on a kernel that lacks one."""
    wanted = tuple(filter(None, layers.split("+")))
    if missing := set(wanted) - set(available_layers()):
        pytest.skip(f"this kernel does not offer {', '.join(sorted(missing))}")
    return wanted


def command(*attempt):
    return [sys.executable, "-I", "-S", str(ATTEMPTS), *map(str, attempt)]


def run_confined(layers, folder, *attempt, timeout=100, **limits):
    """It starts in `folder`, the only one that it may write to."""
    folder.mkdir(exist_ok=True)
    sandbox = Sandbox(need(layers), tuple(SandboxPolicy(read=[ATTEMPTS]).readable()), (str(folder),), **limits)
    return launch(sandbox, command(*attempt), folder, clean_environment(), timeout)


def outcome(layers, folder, *attempt):
    return run_confined(layers, folder, *attempt).output.strip()


def is_held(lock):
    with open(lock) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def eventually(condition, seconds=100):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
