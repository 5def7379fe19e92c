"""Run a keval command as a user would, and time it."""

import os
import subprocess
import sys
import time
from pathlib import Path

import click


def timed_keval(cache: str | Path, *arguments: str | Path) -> float:
    """The seconds from the command's start to its exit. What it prints goes to stderr."""
    started = time.perf_counter()
    env = os.environ | {"KEVAL_CACHE_DIR": str(cache)}
    if code := subprocess.call([sys.executable, "-m", "kevalcli", *arguments], env=env, stdout=sys.stderr):
        raise click.ClickException(f"`keval {arguments[0]}` exited with status {code}")
    return time.perf_counter() - started
