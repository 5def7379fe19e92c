"""Invented rows for the tests of everything that reads results."""

import io
from dataclasses import replace

from click.testing import CliRunner
from rich.console import Console

from kevalcli.core.machine import Machine
from kevalcli.core.notices import Code
from kevalcli.core.paths import JOURNAL, MANIFEST
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.status import Status
from kevalcli.store import RunWriter
from kevalcli.store.tables import TABLE_FILES

DEVICE = "Test GPU"
HOSTILE = (
    "\x1b]0;title\x07\x1b[2J\x9b1m [bold red]markup[/] [/nothing] \x00\u202e\r::error::forged\n"
    "::add-mask::x ##[error]y "
    "</script><img src=x onerror=window.hacked=1> <!-- ]]> & | \\| `tick` @octocat [link](http://example.com) %0A"
)


def passed(name="relu/a.py", time=1.0, ref=2.0, noise=0.01, **fields):
    timing = {}
    if time is not None:
        timing = {
            "time_ms": time,
            "time_low_ms": time * (1 - noise),
            "time_high_ms": time * (1 + noise),
            "ref_time_ms": ref,
            "speedup": ref / time,
            "speedup_low": ref / time * (1 - noise),
            "speedup_high": ref / time * (1 + noise),
        }
    return Result(**_who(name) | {"status": Status.OK, "correct": True, "compiled": True} | timing | _coded(fields))


def failed(name="relu/b.py", status=Status.INCORRECT, reason="3 of 8 elements differ", **fields):
    return Result(**_who(name) | {"status": status, "reason": reason} | _coded(fields))


def _coded(fields):
    return {"notices": (Code.OTHER,) * len(fields.get("warnings", ()))} | fields


def _who(name):
    problem, _, file = name.rpartition("/")
    return {"submission": name, "problem": problem, "entrant": file.removesuffix(".py"), "device": DEVICE}


def capture(width=80, terminal=False):
    return Console(file=io.StringIO(), width=width, force_terminal=terminal, _environ={"TERM": "xterm"})


def assert_inert(output):
    """Nothing in it would drive a terminal or GitHub's runner."""
    assert all(line.isprintable() for line in output.split("\n"))
    assert not any(line.lstrip().startswith("::") for line in output.split("\n"))
    assert "##[" not in output


def write_run(folder, results, *, problems=(), device=DEVICE, missing=(), source="class ModelNew: ...\n", **settings):
    """A real run folder. `problems` adds unattempted ones as (level, name); `missing` are rows left unwritten."""

    def problem(level, name):
        number = name.partition("_")[0]
        return Problem(name=name, source="", level=level, number=int(number) if number.isdigit() else None)

    def submission(r):
        paired = problem(r.level, r.problem) if r.problem else None
        return Submission(
            name=r.submission, source=source, problem=paired, entrant=r.entrant, origin=r.origin, sample=r.sample
        )

    for name in (MANIFEST, JOURNAL, *TABLE_FILES):  # Or the rows of an earlier call would stay.
        (folder / name).unlink(missing_ok=True)
    submissions = [submission(result) for result in (*results, *missing)]
    known = [*(s.problem for s in submissions if s.problem), *(problem(*key) for key in problems)]
    with RunWriter(folder, Settings(**settings), Machine(device=device), known, submissions) as writer:
        for entry, result in zip(submissions, results, strict=False):
            writer.append(entry, replace(result, device=device))
    return folder


def kernelbench(number, sample=0, *, level=1, entrant="model"):
    """The fields that intake gives a file of a KernelBench run folder."""
    return {
        "name": f"level_{level}_problem_{number}_sample_{sample}_kernel.py",
        "problem": f"{number}_Op" + ("" if level == 1 else str(level)),
        "problem_number": number,
        "level": level,
        "sample": sample,
        "entrant": entrant,
        "origin": entrant,
    }


def invoke(command, *arguments, **options):
    """Run a command. Its UsageError reaches the test, as it would reach `main`."""
    return CliRunner().invoke(command, [str(argument) for argument in arguments], catch_exceptions=False, **options)
