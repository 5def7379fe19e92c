"""Joining shards, or any runs that were judged alike, into one run folder."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.store.environment import environment, unlike
from kevalcli.store.folder import Folder, now
from kevalcli.store.journal import read_journal
from kevalcli.store.manifest import Entry
from kevalcli.store.run import Run, read_run

_Choice = tuple[Run, Entry, Result | None]


def merge(runs: Sequence[Run | Path], out: Path) -> Run:
    """The result is a run like any other: the same `keval eval` without --shard resumes in it."""
    parts = [run if isinstance(run, Run) else read_run(run) for run in runs]
    if not parts:
        raise UsageError("there is no run to merge")
    if any(part.path.resolve() == out.resolve() for part in parts):
        raise UsageError(f"{out} is one of the runs to merge. Choose another --out, or leave it out of the list.")
    _require_alike(parts)
    chosen = _choose(parts)
    problems = {problem.name: problem for part in parts for problem in part.problems}
    with closing(Folder(out)) as folder:
        used = [folder.earlier.command if folder.earlier else 0, *(stamp.command for stamp, _ in read_journal(out))]
        command = max(used) + 1
        manifest = replace(
            parts[0].manifest,
            command=command,
            started=now(),
            settings=_joined_settings(parts, out),
            machine=replace(
                parts[0].machine,
                sandbox=tuple(m for m in parts[0].machine.sandbox if all(m in part.machine.sandbox for part in parts)),
                sandbox_missing=tuple(dict.fromkeys(m for part in parts for m in part.machine.sandbox_missing)),
            ),
            problems=sorted(problems.values(), key=lambda p: (p.level or 0, p.number or 0, p.name)),
            submissions=[replace(entry, command=command) for _, entry, _ in chosen],
        )
        lines = [
            folder.line(replace(entry, command=command), row, part.source(row), part.log(row))
            for part, entry, row in chosen
            if row is not None
        ]
        folder.append(b"".join(lines))
        folder.begin(manifest)  # Last, so that a merge that fails halfway does not look like a run.
        folder.write_tables(manifest)
        return read_run(out)


def absent_shards(runs: Sequence[Run]) -> list[str]:
    """The shards that these runs leave out, such as ["3/4"]."""
    present = {run.settings.shard for run in runs if run.settings.shard}
    counts = sorted({int(shard.split("/")[1]) for shard in present})
    return [shard for count in counts for i in range(1, count + 1) if (shard := f"{i}/{count}") not in present]


def _require_alike(parts: Sequence[Run]) -> None:
    """Each fact must have one value among the runs that have it."""
    seen: dict[str, tuple[Run, Any]] = {}
    of_machine = unlike([part.machine for part in parts])
    for part in parts:
        differences = []
        for what, value in _conditions(part, of_machine):
            first, expected = seen.setdefault(what, (part, value))
            if value != expected:
                differences.append(f"{what} is {_shown(expected)} in {first.path} and {_shown(value)} in {part.path}")
        if differences:
            # A setting that differs for the whole run also differs for each problem; once is enough.
            whole_run = [text for text in differences if not text.startswith("for problem")]
            raise UsageError(
                f"cannot merge unlike runs: {'; '.join((whole_run or differences)[:5])}. "
                "Evaluate them again under the same conditions, or give them unmerged to `keval score` or `report`."
            )


def _conditions(run: Run, of_machine: Sequence[str]) -> Iterator[tuple[str, Any]]:
    machine = environment(run.machine)
    yield from ((name, machine.get(name)) for name in of_machine if name != "keval")
    yield "keval's version", run.manifest.keval_version
    yield from run.settings.verdict_values().items()
    for problem in run.problems:
        yield f"the hash of problem {problem.name}'s source", problem.digest[:12]
        for name, value in run.settings.for_problem(problem.name).verdict_values().items():
            yield f"for problem {problem.name}, {name}", value


def _shown(value: Any) -> str:
    return "unset" if value is None else msgspec.json.encode(value).decode()


def _choose(parts: Sequence[Run]) -> list[_Choice]:
    """One row a submission: a verdict before a machine's fault before none, and among equals the later run's."""
    chosen: dict[tuple[str, str], _Choice] = {}
    for part in parts:
        rows = {(row.origin, row.submission): row for row in part.results}
        for entry in part.manifest.submissions:
            row = rows.get(entry.identity)
            other, other_entry, other_row = chosen.get(entry.identity, (part, entry, None))
            if other_entry.key != entry.key:
                raise UsageError(f"cannot merge: {other.path} and {part.path} {_conflict(other, part, entry)}")
            if _worth(row) >= _worth(other_row):
                chosen[entry.identity] = part, entry, row
    return sorted(chosen.values(), key=lambda choice: choice[1].order())


def _conflict(first: Run, second: Run, entry: Entry) -> str:
    if set(first.machine.sandbox_missing) != set(second.machine.sandbox_missing):
        return f"both hold {entry.name}, and their confinement differs. Leave one of them out."
    return (
        f"hold different versions of {entry.name}. "
        "Evaluate the older run again, or give the two folders of submissions different names."
    )


def _worth(row: Result | None) -> int:
    return 0 if row is None else 1 if row.status.machine_fault else 2


def _joined_settings(parts: Sequence[Run], out: Path) -> Settings:
    """A filter of the merged run lets through what any part's did."""
    filters: dict[str, Any] = {}
    for name in ("levels", "only", "entrants"):
        lists = [getattr(part.settings, name) for part in parts]
        filters[name] = list(dict.fromkeys(item for items in lists for item in items)) if all(lists) else []
    per_problem = {
        problem.name: part.settings.per_problem[problem.name]
        for part in parts
        for problem in part.problems
        if problem.name in part.settings.per_problem
    }
    return dataclasses.replace(parts[0].settings, shard=None, out=str(out), per_problem=per_problem, **filters)
