"""Run a keval command as a user would, and time it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import click

_EXIT_S = 10
"""How long an interrupted command has to end its processes and close its run folder."""


@dataclass(frozen=True)
class Keval:
    cache: Path
    checkout: Path | None = None
    """The absolute path of a folder that holds `kevalcli/`. Without one, this Python's keval runs."""

    def run(self, *arguments: str | Path, limit_s: float | None = None) -> float:
        """The seconds from the command's start to its exit, or to its interruption at `limit_s`.

        What it prints goes to stderr. Paths must be absolute, since a checkout's command runs in that checkout.
        """
        env = os.environ | {"KEVAL_CACHE_DIR": str(self.cache)}
        if self.checkout:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self.checkout), env.get("PYTHONPATH")]))
        argv = [sys.executable, "-m", "kevalcli", *arguments]
        started = time.perf_counter()
        process = subprocess.Popen(argv, env=env, cwd=self.checkout, stdout=sys.stderr)
        try:
            if code := process.wait(limit_s):
                raise click.ClickException(f"`keval {arguments[0]}` exited with status {code}")
            return time.perf_counter() - started
        except subprocess.TimeoutExpired:
            return time.perf_counter() - started
        finally:
            _end(process)


def timed_keval(cache: str | Path, *arguments: str | Path) -> float:
    return Keval(Path(cache)).run(*arguments)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_EXIT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
