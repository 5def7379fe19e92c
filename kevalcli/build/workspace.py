"""One build's folder, and the confined compiler runs in it, which share one time limit."""

import os
import shutil
import stat
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kevalcli import sandbox

MAX_LIBRARY_BYTES = 256 << 20
_LOW_DISK_BYTES = 256 << 20


class OutOfTime(Exception):
    """The build used up its time limit."""


class Unrepeatable(Exception):
    """The build failed by the submission's doing, but another try may end otherwise, so it is not cached."""


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")


class Workspace:
    def __init__(self, folder: Path, *, timeout: float, read: Sequence[Path], hidden: Sequence[Path]) -> None:
        self.folder = folder / "build"
        self.read_only = folder / "read-only"
        """The compiler can only read here, so it is safe to write to between runs."""
        self.folder.mkdir()
        self.read_only.mkdir()
        self.timeout = timeout
        self.policy = sandbox.SandboxPolicy(read=(self.read_only, *read), write=(self.folder,), hidden=tuple(hidden))
        self.seconds = 0.0
        self.cpu_seconds = 0.0

    def write(self, files: Mapping[str, str]) -> None:
        """Only before the first run: later, a compiler may have left links that lead out of the folder."""
        assert not self.seconds
        write_files(self.folder, files)

    def run(self, *commands: Sequence[str]) -> list[sandbox.Finished]:
        """Run the commands side by side."""
        started, left = time.monotonic(), self.timeout - self.seconds

        def run_one(argv: Sequence[str]) -> sandbox.Finished:
            patience = left - (time.monotonic() - started)
            return sandbox.run(argv, cwd=self.folder, policy=self.policy, timeout=patience, env={"LC_ALL": "C"})

        with ThreadPoolExecutor(max_workers=2) as pool:
            results = list(pool.map(run_one, commands))
        self.seconds += time.monotonic() - started
        self.cpu_seconds += sum(result.cpu_s for result in results)
        if any(result.timed_out for result in results):
            raise OutOfTime(f"the build took more than {self.timeout:g} s")
        if any(result.out_of_memory for result in results):
            raise Unrepeatable("the compiler ran out of memory")
        for result in (result for result in results if result.returncode):
            # A source can make the compiler print anything, so only the disk is asked.
            if shutil.disk_usage(self.folder).free < _LOW_DISK_BYTES:
                raise OSError(f"no space left in {self.folder.parents[2]}")
            if result.returncode < 0:
                raise Unrepeatable(f"the compiler was killed by signal {-result.returncode}")
        return results

    def read(self, name: str) -> bytes:
        """A file that the compiler left, unless it is a link, a pipe or of absurd size."""
        try:
            descriptor = os.open(self.folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            raise Unrepeatable("the linker left no library") from None
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_nlink != 1 or status.st_size > MAX_LIBRARY_BYTES:
                raise Unrepeatable(f"the library is not a plain file of at most {MAX_LIBRARY_BYTES >> 20} MiB")
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(MAX_LIBRARY_BYTES)
        finally:
            os.close(descriptor)
