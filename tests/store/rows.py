"""Invented submissions and rows for the store's tests."""

import csv
from dataclasses import replace

import msgspec

from kevalcli.core.machine import Machine
from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.status import Status
from kevalcli.store import RunWriter

MACHINE = Machine(device="Test GPU", driver="580.1", versions={"torch": "2.9.0"})
RELU = Problem(name="relu", source="# relu\n")
MATMUL = Problem(name="matmul", source="# matmul\n")


def submission(name, problem=RELU, **fields):
    fields = {"source": f"# {name}\n", "entrant": name, "origin": "submissions"} | fields
    return Submission(name=f"{problem.name}/{name}.py", problem=problem, **fields)


def saved(project, name, text=None, problem=RELU, **fields):
    """A submission whose file is in the project's folder."""
    item = submission(name, problem, **fields)
    path = project / item.origin / item.name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text or item.source)
    return msgspec.structs.replace(item, path=str(path), source=path.read_text())


def row(item, status=Status.OK, **fields):
    fields = {"notices": (Code.OTHER,) * len(fields.get("warnings", ()))} | fields
    who = Result.of(item, status, "" if status is Status.OK else "it failed")
    return replace(who, **fields)


def writer(out, submissions, /, machine=MACHINE, paths=(), **settings):
    problems = dict.fromkeys(item.problem for item in submissions if item.problem)
    return RunWriter(out, Settings.parse(settings), machine, problems, submissions, paths)


def evaluate(out, submissions, status=Status.OK, **options):
    """Finish a command, and return the names that it had to evaluate."""
    with writer(out, submissions, **options) as run:
        for item in run.pending:
            run.append(item, row(item, status, log=f"log of {item.name}"))
    return [item.name for item in run.pending]


def table(out, name="results"):
    with (out / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
