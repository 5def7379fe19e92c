"""Evaluate many small files on the CPU, kill keval at random moments, resume, and check that nothing was lost.

The kills fall in the first half of the run, so that the last command's processes live long enough to show a leak.
"""

import contextlib
import csv
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click

from kevalcli.sandbox import libc

PROBLEM = """import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x * {factor}

def get_inputs():
    return [torch.randn(64, 64)]

def get_init_inputs():
    return []
"""
SUBMISSION = """import torch

class ModelNew(torch.nn.Module):
    number = {number}

    def forward(self, x):
        return {answer}
"""
PROBLEMS = 10
ROLES = ("CLI", "judge", "fork server")
MOST_GROWTH = 1.1
SAMPLE_S = 0.25


@dataclass
class Run:
    folder: Path
    expected: dict[str, str]
    """The status that each file must end with."""
    wall_s: float = 0.0
    samples: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    """The rows so far, and each role's resident MiB at that moment."""

    def journal_rows(self) -> int:
        journal = self.folder / "out" / "results.jsonl"
        return journal.read_bytes().count(b"\n") if journal.exists() else 0

    def table(self) -> list[tuple[str, str]]:
        with (self.folder / "out" / "results.csv").open(encoding="utf-8-sig", newline="") as file:
            return [(row["submission"], row["status"]) for row in csv.DictReader(file)]

    def peak(self, role: str, rows: range) -> float:
        return max((memory.get(role, 0) for done, memory in self.samples if done in rows), default=0)


def prepare(folder: Path, files: int) -> Run:
    """One file in ten is wrong, and one in ten raises."""
    (folder / "reference_problems").mkdir(parents=True)
    (folder / "tmp").mkdir()
    expected = {}
    for number in range(files):
        factor = 2 + number * PROBLEMS // files
        answer, status = {0: ("x", "incorrect"), 1: ("x[99]", "runtime_error")}.get(
            number % 10, (f"{factor} * x", "ok")
        )
        name = f"times_{factor}/file_{number}.py"
        (folder / "reference_problems" / f"times_{factor}.py").write_text(PROBLEM.format(factor=factor))
        (folder / "submissions" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "submissions" / name).write_text(SUBMISSION.format(number=number, answer=answer))
        expected[name] = status
    return Run(folder, expected)


def command(run: Run, kill_at: int | None = None) -> None:
    """One `keval eval`, killed once the run has `kill_at` rows. Returns when all of its processes are gone."""
    argv = [sys.executable, "-m", "kevalcli", "eval", "submissions", "--out", "out", "--device", "cpu", "--no-timing"]
    started = time.perf_counter()
    with (run.folder / "printed").open("w") as printed:
        env = os.environ | {"TMPDIR": str(run.folder / "tmp")}
        cli = subprocess.Popen(argv, cwd=run.folder, env=env, stdout=printed, stderr=printed)
    while cli.poll() is None:
        rows = run.journal_rows()
        run.samples.append((rows, _memory(cli.pid)))
        time.sleep(SAMPLE_S * random.uniform(0.5, 1.5))
        if kill_at is not None and rows >= kill_at:
            cli.kill()
            cli.wait()
    run.wall_s += time.perf_counter() - started
    if cli.returncode != (0 if kill_at is None else -signal.SIGKILL):
        raise click.ClickException(f"keval exited with {cli.returncode}: {(run.folder / 'printed').read_text()[-999:]}")
    _await_orphans()
    if left := [path.name for path in (run.folder / "tmp").glob("keval-*")]:
        raise click.ClickException(f"scratch folders outlived the run: {', '.join(left)}")


def _await_orphans() -> None:
    deadline = time.monotonic() + 60
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.02)
        raise click.ClickException(f"processes outlived the run: {list(_children(os.getpid()))}")


def _memory(cli: int) -> dict[str, float]:
    found = {}
    with contextlib.suppress(OSError):  # processes come and go while they are read
        found["CLI"] = _resident_mb(cli)
        for server in _children(cli):
            if b"kevalcli.ipc.fork_server" in Path(f"/proc/{server}/cmdline").read_bytes():
                found["fork server"] = _resident_mb(server)
                # The judge is the first process that the server is asked for, and each has a supervisor above it.
                for supervisor in list(_children(server))[:1]:
                    found["judge"] = sum(map(_resident_mb, _children(supervisor)))
    return found


def _children(pid: int) -> Iterator[int]:
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        yield from map(int, path.read_text().split())


def _resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def complaints(run: Run) -> Iterator[str]:
    files = len(run.expected)
    if sorted(run.table()) != sorted(run.expected.items()):
        yield f"the table does not hold one true row a file: {sorted(set(run.table()) ^ set(run.expected.items()))[:5]}"
    if run.journal_rows() != files:
        yield f"the journal holds {run.journal_rows()} rows for {files} files"


@click.command(help=__doc__)
@click.option("--files", type=click.IntRange(200), default=2000, show_default=True)
@click.option("--kills", type=click.IntRange(0, 50), default=10, show_default=True)
@click.option("--seed", default=0, show_default=True, help="Of the rows at which keval is killed.")
def main(files: int, kills: int, seed: int) -> None:
    libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)  # whatever outlives keval becomes a child of this process
    with tempfile.TemporaryDirectory(prefix="keval-endurance-") as folder:
        short, long = prepare(Path(folder, "short"), files // 10), prepare(Path(folder, "long"), files)
        command(short)
        for kill_at in sorted(random.Random(seed).sample(range(1, files // 2), kills)):
            command(long, kill_at)
            click.echo(f"killed at {long.journal_rows()} rows", err=True)
        resumed = long.journal_rows()  # A command that resumes has read the earlier rows, so it starts larger.
        command(long)

        failures = [*complaints(short), *complaints(long)]
        for run, killed in ((short, 0), (long, kills)):
            count = len(run.expected)
            click.echo(f"{count} files, {killed} kills: {len(run.table())} rows, {run.wall_s / count:.3f} s a file")
        for role in ROLES:
            # The last stretch stops short of the end, where the CLI loads the libraries that write its tables.
            early = long.peak(role, range(resumed + 1, resumed + files // 10))
            late = long.peak(role, range(files * 9 // 10, files))
            click.echo(f"{role}: {early:.0f} MiB just after row {resumed}, {late:.0f} MiB in the last tenth")
            if not 0 < late <= MOST_GROWTH * early:
                failures.append(f"the memory of the {role} is not flat")
    if failures:
        raise click.ClickException("; ".join(failures))


if __name__ == "__main__":
    main()
