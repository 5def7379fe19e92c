"""Invented runs of one project at two times, for the tests of `keval compare` and `keval gate`."""

import statistics
from dataclasses import fields, replace

from kevalcli.core.machine import Machine
from kevalcli.core.result import Outcome, WorkloadResult
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.status import Status
from kevalcli.store import RunWriter
from tests.report.made_up import DEVICE, failed, passed


def fragile(name="relu/a.py", **values):
    found = {"reason": "fails the probe signed", "robust": False, "failed_probes": ("signed",)}
    return replace(passed(name, **values), status=Status.FRAGILE, correct=False, **found)


def over(workloads, name="relu/a.py", **values):
    """A row with the first failure of these workloads, or else their geometric mean."""
    parts = tuple(
        WorkloadResult(workload=key, **{field.name: getattr(row, field.name) for field in fields(Outcome)})
        for key, row in workloads.items()
    )
    for part in parts:
        if not part.correct:
            return failed(name, part.status, f"{part.workload}: {part.reason}", workloads=parts, **values)
    mean = statistics.geometric_mean(part.time_ms for part in parts if part.time_ms)
    return passed(name, mean, workloads=parts, **values)


def twelve(**changed):
    """Twelve workloads, n0 to n11, with those that are given in their place. None drops one."""
    workloads = {f"n{number}": passed() for number in range(12)} | changed
    return over({name: row for name, row in workloads.items() if row})


def write_version(folder, results, *, code=None, problem="", torch="2.11", device=DEVICE, missing=(), **settings):
    """A run folder. `code` is every file's source, or a dict by name; by default no two folders share one."""

    def submission(r):
        source = code[r.submission] if isinstance(code, dict) else code or f"# {folder.name}\n"
        paired = Problem(name=r.problem, source=problem)
        return Submission(name=r.submission, source=source, problem=paired, entrant=r.entrant, origin=r.origin)

    submissions = [submission(result) for result in (*results, *missing)]
    machine = Machine(device=device, versions={"torch": torch})
    with RunWriter(folder, Settings(**settings), machine, [s.problem for s in submissions], submissions) as writer:
        for entry, result in zip(submissions, results, strict=False):
            writer.append(entry, replace(result, device=device))
    return folder
